"""The clearest straight path to each fruit, for a gripper made of cylinders.

A place is known to be free only if the camera sees past it. So a path is judged by the rays that
cross it: each must reach beyond the path's far side. Where each ray leaves each path depends only
on the fruit's distance and size, and is tabulated, which leaves one comparison for each ray.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Ints
from picking_perception.core.geometry import dot, lengths, sight_axes, squared_distances
from picking_perception.core.reasons import Reason
from picking_perception.core.scene import Material
from picking_perception.picking.clearance import (
    MARGIN,
    find_wood,
    meets_fruit,
)
from picking_perception.picking.color import color_codes
from picking_perception.picking.gripper import Gripper, Section
from picking_perception.picking.rigidity import gives_way, looks_like_skin, to_front
from picking_perception.picking.sampling import Pattern, Sensor
from picking_perception.picking.settings import PickingSettings

_RAYS = 600
_MOST_HIDDEN = 0.12
"""The share of a path's volume that may lie behind leaves, in holes or outside the image."""
_HOLE = 0.25
"""What a hole counts for. Most are sky, or the stereo shadow of something that is itself seen."""
_SURROUNDINGS = 0.02
"""Wood this near a path does not block it, but another path is preferred."""
_WOOD_DEPTH = 0.04
"""Metres that a rigid thing may extend, unseen, behind the side that shows."""
_STRAY_HITS = 1
"""Of the first, sparse look. The close look that follows allows a new path none."""
_TO_SPARE, _WIDER = 0.2, 0.002
"""A path in use may hide this share more. A refused fruit's must be this many metres wider."""
_TRIES = 3
"""Paths to one fruit that get a close look, before it is called blocked."""
_OBSTACLES = (Reason.FRUIT, Reason.WOOD, Reason.UNSEEN)
_STEP = 0.12
"""Tables are this far apart in the logarithm of distance and of size."""

# A sunflower's spiral has no rows for a wire to hide between. It is densest near the fruit.
_RADII = (np.arange(_RAYS) + 0.5) / _RAYS
_RADII = 0.25 * np.sqrt(_RADII) + 0.75 * _RADII**1.3
_TURNS = np.arange(_RAYS) * math.pi * (3 - math.sqrt(5))
_PATTERN = Pattern(_RADII * np.stack([np.cos(_TURNS), np.sin(_TURNS)]))
_AREAS = np.gradient(_RADII**2)
_OFFSETS = _RADII.astype(np.float32)

_TILTS = np.array([0.0] + [0.5] * 6 + [1.0] * 12)
_SWINGS = np.concatenate([[0], np.arange(6) / 6, np.arange(12) / 12]) * 2 * math.pi
_FAN = _TILTS[:, None] * np.stack([np.cos(_SWINGS), np.sin(_SWINGS)], axis=1)
_NEARBY = np.exp(-squared_distances(_FAN, _FAN) / 0.3)
_NEARBY /= _NEARBY.sum(axis=0)


@lru_cache(maxsize=8)
def _candidates(cone: float) -> Floats:
    """Each path's direction, in the axes of the line of sight."""
    swings = np.column_stack([np.cos(_SWINGS), np.sin(_SWINGS)])
    return np.column_stack([swings * np.sin(_TILTS * cone)[:, None], np.cos(_TILTS * cone)])


@dataclass(frozen=True)
class _Table:
    span: float
    """The pattern's radius on the plane through the fruit's centre, per metre of distance."""
    limits: Floats
    """(rays, 2 * paths): where each ray leaves each path, and where it leaves its surroundings.

    That plane is at 1, and a ray that misses has -1.
    """
    entries: Floats
    """(rays, paths): where each ray is so near to each path that wood there may reach in."""
    weights: Floats
    """Likewise: the share of each path's volume that a ray stands for, then ones."""
    unsampled: Bools
    """(paths,): it swings out of the pattern, as it can when the camera is very near."""


@lru_cache(maxsize=128)
def _table(distance_step: int, size_step: int, gripper: Gripper, cone: float) -> _Table:
    distance = math.exp(distance_step * _STEP)
    # For the smallest and the largest fruit that the table serves.
    sections = gripper.sections(np.exp(np.array([size_step, size_step + 1]) * _STEP), MARGIN)
    sections = [
        each for each in sections if not each.gap
    ]  # Only the close look knows which way is up.
    end, radius = max(s.end[1] for s in sections), max(s.radius[1] for s in sections)
    sines, cosines = np.sin(_TILTS * cone), np.cos(_TILTS * cone)
    outermost = (end * sines + radius * cosines) / np.maximum(
        distance - end * cosines - radius * sines, 1e-6
    )
    span = min(float(outermost.max()), 0.7)
    rays = np.column_stack([_PATTERN.offsets.T * span, np.ones(_RAYS)]) * distance
    # The point t * ray, less the fruit's centre, lies t * rate + base back along a path's axis.
    back = -_candidates(cone)
    rate, base = np.minimum(rays @ back.T, -1e-9), -distance * back[:, 2]
    a = np.maximum(dot(rays, rays)[:, None] - rate**2, 1e-12)
    b = distance**2 + rate * base

    def crossings(section: Section, widening: float) -> tuple[Floats, ...]:
        squared = b**2 - a * (distance**2 - base**2 - (section.radius[1] + widening) ** 2)
        root = np.sqrt(np.abs(squared))
        enters = np.maximum(np.maximum((b - root) / a, (section.end[1] - base) / rate), 0)
        leaves = np.minimum((b + root) / a, (section.start[0] - MARGIN - widening - base) / rate)
        crosses = (squared > 0) & (leaves > enters)
        volumes = crosses * (leaves**3 - enters**3) * _AREAS[:, None]
        return np.where(crosses, leaves, -1), volumes, np.where(crosses, enters, np.inf)

    each = np.array([[crossings(s, widening) for widening in (0, _SURROUNDINGS)] for s in sections])
    exits, volumes = each[:, :, 0].max(axis=0), each[:, 0, 1].sum(axis=0)
    shares = volumes / (volumes.sum(axis=0) + 1e-12)
    return _Table(
        span=span,
        limits=np.hstack(exits).astype(np.float32),
        entries=(each[:, 0, 2].min(axis=0) - _WOOD_DEPTH / distance).astype(np.float32),
        weights=np.hstack([shares, np.ones_like(shares)]).astype(np.float32),
        unsampled=(outermost > span) & (_TILTS > 0),
    )


@dataclass(frozen=True)
class Paths:
    choices: Ints
    """Which candidate was taken, to be given back as `previous`."""
    directions: Floats
    obstacles: list[Reason | None]
    """None for a path that is clear."""
    clutter: Floats
    """From 0 in open air to about 1 in a thicket."""


def find_paths(
    sensor: Sensor,
    settings: PickingSettings,
    spheres: Floats,
    errors: Floats,
    others: Floats,
    previous: Ints,
    was_refused: Bools,
    up: Floats,
) -> Paths:
    """Paths to `spheres` (n, 4: centre and radius), past `others`, all in the camera's frame.

    `errors` says how far the depth of each fruit's own skin may stand out of its sphere.
    """
    axes = sight_axes(spheres[:, :3])
    directions = _candidates(settings.approach_cone) @ axes
    hidden, wooded, wood = _look_along(sensor, settings, spheres, errors, axes)
    was_taken = (np.arange(len(_TILTS)) == previous[:, None]) & ~was_refused[:, None]
    margins = MARGIN + _WIDER * was_refused
    unseen = hidden > _MOST_HIDDEN * (
        1 + _TO_SPARE * was_taken - _TO_SPARE / 2 * was_refused[:, None]
    )
    crowded = meets_fruit(settings, spheres, directions, others, margins)
    blocked = wooded | unseen | crowded
    clutter = wood + hidden + (hidden + 0.4 * blocked) @ _NEARBY
    rows = np.arange(len(spheres))
    # A fruit hangs from wood, often hidden, so a path from above is the least trusted.
    costs = clutter + 10 * blocked + 0.4 * _TILTS + 0.6 * np.maximum(-directions @ up, 0)
    costs -= 0.3 * was_taken
    choices = costs.argmin(axis=1)
    # A wire or the end of a twig may lie between those rays, so the best path gets a close look.
    doubted = rows
    for tries_left in reversed(range(_TRIES)):
        if not len(doubted := doubted[~blocked[doubted, choices[doubted]]]):
            break
        path = doubted, choices[doubted]
        hits = find_wood(
            sensor,
            settings,
            spheres[doubted],
            errors[doubted],
            directions[path],
            margins[doubted],
            up,
        )
        # One stray depth does not unseat a path in use.
        blocked[path] = wooded[path] = hits.measured + hits.unmeasured > was_taken[path]
        doubted = doubted[blocked[path]]
        if tries_left:
            choices[doubted] = (costs + 5 * blocked)[doubted].argmin(axis=1)
    path = rows, choices
    causes = zip(crowded[path], wooded[path], unseen[path], strict=True)
    obstacles = [next(compress(_OBSTACLES, cause), None) for cause in causes]
    return Paths(choices, directions[path], obstacles, clutter[path])


def _look_along(
    sensor: Sensor, settings: PickingSettings, spheres: Floats, errors: Floats, axes: Floats
) -> tuple[Floats, Bools, Floats]:
    """For each fruit and path: the share unseen, whether wood is in the way, and wood near it."""
    centers, radii = spheres[:, :3], spheres[:, 3]
    distances = lengths(centers)
    gripper = (settings.gripper, settings.approach_cone)
    tables = [
        _table(round(math.log(distance) / _STEP), math.floor(math.log(radius) / _STEP), *gripper)
        for distance, radius in zip(distances.tolist(), radii.tolist(), strict=True)
    ]
    spans = distances * [table.span for table in tables]
    plane = axes[:, :2] * spans[:, None, None]
    samples, reach = sensor.read_around(centers, plane, _PATTERN)
    measured = reach > 0
    materials = sensor.scene.at(samples.pixels)
    short = (reach < 1) & ~samples.robot

    def points_at(chosen: Bools) -> Floats:
        rows, rays = chosen.nonzero()
        on_plane = centers[rows] + np.einsum("kn,nkd->nd", _PATTERN.offsets[:, rays], plane[rows])
        return np.asarray(on_plane * reach[rows, rays, None])

    if sensor.keep_out:
        near = short & measured
        short[near] = ~sensor.is_robot(points_at(near))

    # The fruit itself is no obstacle. Only the innermost rays can meet it.
    disc = np.s_[:, : np.searchsorted(_RADII, 1.2 * (radii / spans).max()) + 1]
    sideways = _OFFSETS[disc[1]] * (spans / radii).astype(np.float32)[:, None]
    forward = (reach[disc] - 1) * (distances / radii)[:, None] + (errors / radii)[:, None]
    skin = np.square(sideways * reach[disc]) + np.square(np.minimum(forward, 0)) < 1.1**2
    skin &= measured[disc] & short[disc]
    short[disc] &= ~(skin | ((sideways < 1) & ~measured[disc] & ~samples.outside[disc]))
    rigid = short & measured & (materials != Material.LEAF)
    codes = color_codes(sensor.colors(samples.pixels[:, :, disc[1]]))
    rigid[disc] &= ~(looks_like_skin(codes, materials[disc], skin) & (sideways < 1.2))
    rigid[rigid] = ~gives_way(sensor, samples.pixels[:, rigid], points_at(rigid))
    hits = points_at(rigid)
    reach[rigid] *= to_front(sensor, samples.pixels[:, rigid], hits)[:, 2] / hits[:, 2]

    amounts = np.empty((len(spheres), 2, _RAYS), np.float32)
    amounts[:, 0] = _HOLE + np.float32(1 - _HOLE) * (measured | samples.outside)
    amounts[:, 1] = rigid
    totals = np.empty((len(spheres), 2, 2 * len(_TILTS)), np.float32)
    wood_on = np.empty((len(spheres), len(_TILTS)), int)
    for row, table in enumerate(tables):
        rays = short[row].nonzero()[0]
        stopped = reach[row].take(rays)[:, None] < table.limits.take(rays, axis=0)
        weights = table.weights.take(rays, axis=0)
        weights *= stopped
        # Wood that stands well before a path only hides it, as a leaf would.
        near = reach[row].take(rays)[:, None] > table.entries.take(rays, axis=0)
        wood_on[row] = (stopped[:, : len(_TILTS)] & near)[rigid[row].take(rays)].sum(axis=0)
        totals[row] = amounts[row].take(rays, axis=1) @ weights
    unseen, _, _, wood_near = totals.reshape(len(spheres), 4, -1).transpose(1, 0, 2)
    unseen = np.where([table.unsampled for table in tables], 1, unseen)
    return unseen, wood_on > _STRAY_HITS, wood_near / (wood_near + 4)
