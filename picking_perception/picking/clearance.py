"""Whether given paths of the gripper touch another fruit, or wood too thin for a sparse look."""

import math
from collections.abc import Mapping

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Ints, Pose
from picking_perception.core.geometry import dot, squared_distances, unit
from picking_perception.picking.color import color_bins, color_codes, histograms, leaf_table
from picking_perception.picking.robot import inside
from picking_perception.picking.sampling import Pattern, Sensor
from picking_perception.picking.settings import PickingSettings

MARGIN = 0.005
"""Kept clear round the gripper, and before its tip, for the errors of depth and centre."""
# A Fibonacci lattice has no rows for a wire to hide between. On a path its rays are 4 mm apart.
_STEPS = (np.arange(610) + 0.5) / 610
_PATTERN = Pattern(2 * np.stack([_STEPS, np.arange(610) * 377 / 610 % 1]) - 1)
_PLANE = np.vstack([_PATTERN.offsets, np.ones(len(_STEPS), np.float32)])


def has_skin_color(codes: Ints, skin: Bools) -> Bools:
    """Between a leaf and the fruit behind it float stray depths that have the fruit's colour."""
    bins = color_bins(codes)
    return np.asarray(histograms(bins, skin).take(bins) > 0.06 * skin.sum(axis=1, keepdims=True))


def count_wood(
    sensor: Sensor,
    poses: Mapping[str, Pose],
    settings: PickingSettings,
    spheres: Floats,
    errors: Floats,
    axes: Floats,
) -> Ints:
    """For one path to each sphere: how many of the rays that cover it end on wood inside it.

    `axes` (n, 3, 3) holds each path's direction, then the way that it slants in the image, and the
    way across that.
    """
    directions = axes[:, 0]
    radius, length = settings.gripper_radius + MARGIN, settings.gripper_length + MARGIN
    middles = spheres[:, :3] - directions * (spheres[:, 3:] + length / 2)
    slants = np.sqrt(np.abs(1 - dot(directions, unit(middles)) ** 2))
    spans = axes[:, 1:] * (1.1 * radius)
    spans[:, 0] *= (1 + slants * length / 2 / radius)[:, None]
    samples, reach = sensor.read_around(middles, spans, _PATTERN)
    plane = np.concatenate([spans, middles[:, None]], axis=1).astype(np.float32)
    points = plane.transpose(0, 2, 1) @ _PLANE * reach[:, None]
    offsets = points - spheres[:, :3, None].astype(np.float32)
    back = -(directions[:, None].astype(np.float32) @ offsets)[:, 0]
    squares = np.einsum("nks,nks->ns", offsets, offsets)
    radii = spheres[:, 3:].astype(np.float32)
    skin = squares < np.square(1.1 * radii + errors[:, None].astype(np.float32))
    codes = color_codes(sensor.colors(samples.pixels))
    wood = (reach > 0) & (squares - np.square(back) < radius**2) & ~skin
    wood &= (back > radii - MARGIN / 2) & (back < radii + length) & ~leaf_table().take(codes)
    if len(rows := np.flatnonzero(wood.any(axis=1))):
        wood[rows] &= ~has_skin_color(codes[rows], skin[rows])
    if settings.keep_out:
        wood[wood] = ~inside(settings.keep_out_regions, poses, points.transpose(0, 2, 1)[wood])
    return np.asarray(wood.sum(axis=1))


def meets_fruit(
    settings: PickingSettings, spheres: Floats, directions: Floats, others: Floats
) -> Bools:
    """Which paths (n, k) touch another fruit, of which the camera may see only a part, or none."""
    radius, length = settings.gripper_radius + MARGIN, settings.gripper_length
    apart = np.sqrt(squared_distances(spheres[:, :3], others[:, :3]))
    near = apart < spheres[:, 3:] + others[:, 3] + math.hypot(radius, length)
    rows, columns = np.nonzero(near & (apart > spheres[:, 3:]))  # anything nearer is itself
    offsets = spheres[rows, :3] - others[columns, :3]
    back = (directions[rows] @ offsets[..., None])[..., 0]
    aside = np.sqrt(np.abs(apart[rows, columns, None] ** 2 - back**2))
    past_ends = np.abs(back - spheres[rows, 3:] - length / 2) - length / 2
    gaps = np.hypot(np.maximum(aside - radius, 0), np.maximum(past_ends, 0))
    pairs, paths = np.nonzero(gaps < others[columns, 3:])
    meets = np.zeros(directions.shape[:2], bool)
    meets[rows[pairs], paths] = True
    return meets
