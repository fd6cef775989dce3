"""A sparse look along a fan of paths to each fruit, for a gripper made of cylinders.

A place is known to be free only if the camera sees past it. So a path is judged by the rays that
cross it: each must reach beyond the path's far side. Where each ray leaves each path depends only
on the fruit's distance and size, and is tabulated, which leaves one comparison for each ray.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats
from picking_perception.core.geometry import TINY, dot, lengths, squared_distances
from picking_perception.core.scene import Material
from picking_perception.core.spheres import Spheres
from picking_perception.picking.clearance import MARGIN
from picking_perception.picking.color import color_codes
from picking_perception.picking.gripper import Gripper, Section
from picking_perception.picking.rigidity import gives_way, looks_like_skin, to_front
from picking_perception.picking.sampling import Pattern, Sensor
from picking_perception.picking.settings import PickingSettings

_RAYS = 600
_HOLE = 0.25
"""What a hole counts for, unless it shows something rigid. Most are sky, or a leaf's shadow."""
_TIP, _TIP_WEIGHT = 0.02, 4
"""Rays that leave a path within those metres of its tip count so many times: twigs and
neighbouring fruit crowd round a fruit. Set on simulated canopies."""
_SURROUNDINGS = 0.02
"""Wood this near a path does not block it, but another path is preferred."""
_WOOD_DEPTH = 0.04
"""Metres that a rigid thing may extend, unseen, behind the side that shows."""
_STRAY_HITS = 1
"""Of the first, sparse look. The close look that follows allows a new path none."""
_HALF_WOODED = 4
"""Rays on wood near a path, at which its `wood_near` is a half."""
_DISC, _SKIN_SLACK = 1.2, 1.1
"""In the fruit's radii: how far out a ray may meet the fruit, and a point lie on its skin."""
_MOST_SPAN = 0.7
"""The tangent of 35 degrees. A path that swings further from the line of sight is not sampled."""
_STEP = 0.12
"""Tables are this far apart in the logarithm of distance and of size."""

# A sunflower's spiral has no rows for a wire to hide between. It is densest near the fruit.
_RADII = (np.arange(_RAYS) + 0.5) / _RAYS
_RADII = 0.25 * np.sqrt(_RADII) + 0.75 * _RADII**1.3
_TURNS = np.arange(_RAYS) * math.pi * (3 - math.sqrt(5))
_PATTERN = Pattern(_RADII * np.stack([np.cos(_TURNS), np.sin(_TURNS)]))
_AREAS = np.gradient(_RADII**2)
_OFFSETS = _RADII.astype(np.float32)

TILTS = np.array([0.0] + [0.5] * 6 + [1.0] * 12)
"""Of each path from the line of sight, as a share of `approach_cone`."""
_SWINGS = np.concatenate([[0], np.arange(6) / 6, np.arange(12) / 12]) * 2 * math.pi
_FAN = TILTS[:, None] * np.stack([np.cos(_SWINGS), np.sin(_SWINGS)], axis=1)
NEARBY = np.exp(-squared_distances(_FAN, _FAN) / 0.3)
"""(paths, paths): weights for a mean over each path and those next to it."""
NEARBY /= NEARBY.sum(axis=0)
PATH = np.dtype(
    [
        ("hidden", float),  # the share of its volume that is behind leaves, in holes or out of view
        ("wooded", bool),
        ("wood_near", float),  # from 0 to 1
    ]
)


@lru_cache(maxsize=8)
def candidates(cone: float) -> Floats:
    """Each path's direction, in the axes of the line of sight."""
    swings = np.column_stack([np.cos(_SWINGS), np.sin(_SWINGS)])
    return np.column_stack([swings * np.sin(TILTS * cone)[:, None], np.cos(TILTS * cone)])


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
    # Only the close look knows which way is up.
    sections = [each for each in sections if not each.gap]
    end, radius = max(s.end[1] for s in sections), max(s.radius[1] for s in sections)
    sines, cosines = np.sin(TILTS * cone), np.cos(TILTS * cone)
    outermost = (end * sines + radius * cosines) / np.maximum(
        distance - end * cosines - radius * sines, TINY
    )
    span = min(float(outermost.max()), _MOST_SPAN)
    rays = np.column_stack([_PATTERN.offsets.T * span, np.ones(_RAYS)]) * distance
    # The point t * ray, less the fruit's centre, lies t * rate + base back along a path's axis.
    back = -candidates(cone)
    rate, base = np.minimum(rays @ back.T, -TINY), -distance * back[:, 2]
    a = np.maximum(dot(rays, rays)[:, None] - rate**2, TINY)
    b = distance**2 + rate * base

    def crossings(section: Section, widening: float) -> tuple[Floats, ...]:
        squared = b**2 - a * (distance**2 - base**2 - (section.radius[1] + widening) ** 2)
        root = np.sqrt(np.abs(squared))
        enters = np.maximum(np.maximum((b - root) / a, (section.end[1] - base) / rate), 0)
        leaves = np.minimum((b + root) / a, (section.start[0] - MARGIN - widening - base) / rate)
        crosses = (squared > 0) & (leaves > enters)
        volumes = crosses * (leaves**3 - enters**3) * _AREAS[:, None]
        volumes *= np.where(leaves * rate + base < section.start[0] + _TIP, _TIP_WEIGHT, 1)
        return np.where(crosses, leaves, -1), volumes, np.where(crosses, enters, np.inf)

    each = np.array([[crossings(s, widening) for widening in (0, _SURROUNDINGS)] for s in sections])
    exits, volumes = each[:, :, 0].max(axis=0), each[:, 0, 1].sum(axis=0)
    shares = volumes / (volumes.sum(axis=0) + TINY)
    return _Table(
        span=span,
        limits=np.hstack(exits).astype(np.float32),
        entries=(each[:, 0, 2].min(axis=0) - _WOOD_DEPTH / distance).astype(np.float32),
        weights=np.hstack([shares, np.ones_like(shares)]).astype(np.float32),
        unsampled=(outermost > span) & (TILTS > 0),
    )


def look_along(
    sensor: Sensor, settings: PickingSettings, spheres: Spheres, errors: Floats, axes: Floats
) -> Array:
    """(fruit, paths), of type PATH."""
    centers, radii = spheres.centers, spheres.radii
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
    short = reach < 1

    def points_at(chosen: Bools) -> Floats:
        rows, rays = chosen.nonzero()
        on_plane = centers[rows] + np.einsum("kn,nkd->nd", _PATTERN.offsets[:, rays], plane[rows])
        return np.asarray(on_plane * reach[rows, rays, None])

    is_robot = short & measured & bool(sensor.keep_out)
    is_robot[is_robot] = sensor.is_robot(points_at(is_robot))
    if samples.robot.any():  # The image mask has no depth.
        is_robot |= samples.robot
        np.copyto(reach, (settings.least_range / distances)[:, None], "unsafe", samples.robot)

    # The fruit itself is no obstacle. Only the innermost rays can meet it.
    disc = np.s_[:, : np.searchsorted(_RADII, _DISC * (radii / spans).max()) + 1]
    sideways = _OFFSETS[disc[1]] * (spans / radii).astype(np.float32)[:, None]
    forward = (reach[disc] - 1) * (distances / radii)[:, None] + (errors / radii)[:, None]
    skin = np.square(sideways * reach[disc]) + np.square(np.minimum(forward, 0)) < _SKIN_SLACK**2
    skin &= measured[disc] & short[disc]
    short[disc] &= ~(skin | ((sideways < 1) & ~measured[disc] & ~samples.outside[disc]))
    rigid = short & measured & ~is_robot & (materials != Material.LEAF)
    codes = color_codes(sensor.colors(samples.pixels[:, :, disc[1]]))
    rigid[disc] &= ~(looks_like_skin(codes, materials[disc], skin) & (sideways < _DISC))
    rigid[rigid] = ~gives_way(sensor, samples.pixels[:, rigid], points_at(rigid))
    hits = points_at(rigid)
    reach[rigid] *= to_front(sensor, samples.pixels[:, rigid], hits)[:, 2] / hits[:, 2]

    amounts = np.empty((len(spheres), 2, _RAYS), np.float32)
    is_hole = ~(measured | samples.outside | samples.robot) & (materials != Material.RIGID)
    amounts[:, 0] = 1 - np.float32(1 - _HOLE) * is_hole
    amounts[:, 1] = rigid
    totals = np.empty((len(spheres), 2, 2 * len(TILTS)), np.float32)
    wood_on = np.empty((len(spheres), len(TILTS)), int)
    for row, table in enumerate(tables):
        rays = short[row].nonzero()[0]
        ends = reach[row].take(rays)[:, None]
        stopped = ends < table.limits.take(rays, axis=0)
        # Wood that stands well before a path only hides it, as a leaf would.
        near = ends > table.entries.take(rays, axis=0)
        # The robot may stand in its own path. From further off it hides it, as anything does.
        stopped[:, : len(TILTS)] &= ~(near & is_robot[row].take(rays)[:, None])
        weights = table.weights.take(rays, axis=0)
        weights *= stopped
        wood_on[row] = (stopped[:, : len(TILTS)] & near)[rigid[row].take(rays)].sum(axis=0)
        totals[row] = amounts[row].take(rays, axis=1) @ weights
    unseen, _, _, wood_near = totals.reshape(len(spheres), 4, -1).transpose(1, 0, 2)
    paths = np.empty(unseen.shape, PATH)
    paths["hidden"] = np.where([table.unsampled for table in tables], 1, unseen)
    paths["wooded"] = wood_on > _STRAY_HITS
    paths["wood_near"] = wood_near / (wood_near + _HALF_WOODED)
    return paths
