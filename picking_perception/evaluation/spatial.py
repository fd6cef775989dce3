"""Scores of 3D targets against a simulated orchard's truth."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Floats, Ints
from picking_perception.core.detections import box_iou
from picking_perception.core.geometry import distances_to_segments
from picking_perception.simulation import Orchard, Truth
from picking_perception.simulation.orchard import Branches

UNMATCHED = -1
TOLERANCE = 0.010
_CHI_SQUARED_95 = 7.8147  # with three degrees of freedom


def match_boxes(boxes: Floats, truth: Truth, min_iou: float = 0.3) -> Ints:
    """The row of `truth` for each box, one to one, or UNMATCHED.

    Matching in the image keeps a wild 3D estimate among the errors, where it belongs.
    """
    return _cheapest_pairs(-box_iou(boxes, truth.boxes), -min_iou)


def match_centers(centers: Floats, true_centers: Floats, max_distance: float = 0.04) -> Ints:
    """The row of `true_centers` for each centre, one to one, or UNMATCHED."""
    return _cheapest_pairs(np.linalg.norm(centers[:, None] - true_centers, axis=2), max_distance)


def _cheapest_pairs(costs: Floats, limit: float) -> Ints:
    matches, taken = np.full(len(costs), UNMATCHED), set()
    allowed = np.argwhere(costs <= limit)
    for row, column in allowed[np.argsort(costs[tuple(allowed.T)], kind="stable")]:
        if matches[row] == UNMATCHED and column not in taken:
            matches[row] = column
            taken.add(column)
    return matches


@dataclass(frozen=True)
class ErrorStatistics:
    count: int
    median: float
    percentile_95: float
    within_tolerance: float
    """The share that is within the gripper's 10 mm."""


def error_statistics(offsets: Floats) -> ErrorStatistics:
    """Of estimate minus truth, (n, 3). A missing estimate (NaN) counts as an endless error."""
    if not len(offsets):
        return ErrorStatistics(0, np.nan, np.nan, np.nan)
    errors = np.linalg.norm(offsets, axis=1)
    errors = np.sort(np.where(np.isnan(errors), np.inf, errors))
    return ErrorStatistics(
        count=len(errors),
        median=float(np.median(errors)),
        percentile_95=float(errors[int(np.ceil(0.95 * len(errors))) - 1]),
        within_tolerance=float(np.mean(errors <= TOLERANCE)),
    )


def covariance_coverage(offsets: Floats, covariances: Floats) -> float:
    """The share of the estimates whose 95% ellipsoid holds the truth. NaN rows are left out."""
    located = np.isfinite(offsets).all(axis=1)
    offsets = offsets[located]
    scaled = np.linalg.solve(covariances[located], offsets[..., None])[..., 0]
    return float(np.mean((offsets * scaled).sum(axis=1) <= _CHI_SQUARED_95))


def countable_ids(truths: Iterable[Truth]) -> set[int]:
    """The true count: fruit that are a quarter visible or more in three frames or more."""
    seen = Counter(i for truth in truths for i in truth.ids[truth.visible >= 0.25].tolist())
    return {fruit_id for fruit_id, frames in seen.items() if frames >= 3}


@dataclass(frozen=True)
class CountScore:
    """`counted` is `true_count - missed + doubles + phantoms + glimpsed`."""

    true_count: int
    counted: int
    missed: int
    doubles: int
    """Further counts of a fruit that was already counted."""
    phantoms: int
    """Counts with no fruit near them."""
    glimpsed: int
    """Real fruit that were counted, though too little seen to be in the true count."""


def score_count(
    centers: Floats, orchard: Orchard, countable: set[int], max_distance: float = 0.05
) -> CountScore:
    """Compares the world `centers` of counted fruit with the orchard's."""
    fruit = orchard.fruit
    rows = match_centers(centers, fruit.centers, max_distance)
    found = set(fruit.ids[rows[rows != UNMATCHED]].tolist())
    spare = np.linalg.norm(centers[rows == UNMATCHED, None] - fruit.centers, axis=2)
    doubles = int((spare <= max_distance).any(axis=1).sum())
    return CountScore(
        true_count=len(countable),
        counted=len(centers),
        missed=len(countable - found),
        doubles=doubles,
        phantoms=len(spare) - doubles,
        glimpsed=len(found - countable),
    )


def approach_collides(
    orchard: Orchard, fruit_id: int, surface: Floats, approach: Floats, radius: float, length: float
) -> bool:
    """Whether a gripper meets another fruit, a branch, a wire or a person. Leaves give way.

    The gripper is a cylinder that ends at `surface` and travels along `approach`, in the world.
    """
    fruit, branches = (
        orchard.without(fruit_id).fruit,
        Branches.joined([orchard.branches, orchard.people]),
    )
    side = np.linalg.svd(approach[None])[2][1:]
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ring = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ side
    section = np.concatenate([ring * radius, ring[::2] * radius / 2, np.zeros((1, 3))])
    steps = np.linspace(0, length, int(length / 0.003) + 2)
    body = (surface - steps[:, None, None] * approach + section).reshape(-1, 3)
    axis = np.array([[surface, surface - length * approach]])

    close = distances_to_segments(fruit.centers, axis)[:, 0] < radius + fruit.radii[:, 0]
    for row in np.flatnonzero(close):
        local = (body - fruit.centers[row]) @ fruit.rotations[row] / fruit.radii[row]
        if (np.linalg.norm(local, axis=1) < 1).any():
            return True

    # Wire is thinner than the gaps between those points, so rods are sampled instead.
    spans = np.linalg.norm(branches.ends[:, 1] - branches.ends[:, 0], axis=1)
    close = distances_to_segments(branches.ends[:, 0], axis)[:, 0] < radius + spans + branches.radii
    offsets = np.linspace(branches.ends[close, 0], branches.ends[close, 1], 200) - surface
    behind = -offsets @ approach
    sideways = np.linalg.norm(offsets + behind[..., None] * approach, axis=2)
    beyond_ends = np.maximum(np.maximum(-behind, behind - length), 0)
    gaps = np.hypot(np.maximum(sideways - radius, 0), beyond_ends)
    return bool((gaps < branches.radii[close]).any())
