"""Which measured points would stop a gripper. A thing is soft only if it is known to be a leaf."""

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints
from picking_perception.core.scene import Material
from picking_perception.picking.color import color_bins, histograms
from picking_perception.picking.sampling import Sensor

_TURNS = np.arange(8) * np.pi / 4
_PROBES = np.stack([np.cos(_TURNS), np.sin(_TURNS)])[:, None, :, None] * (0.5, 1)
"""(2, 1, directions, near and far): where the breadth of a leaf is looked for."""
_BREADTH, _LEAST_CELLS = 0.012, 2
"""Metres, and cells of the scene map. A wire or a cane is narrower, and a leaf is wider."""
_BEND = 0.012
"""How far a leaf may curve away from the camera within that breadth, in metres."""
_SKIN_COLOR_SHARE = 0.06
_AROUND = np.rint(np.stack([np.cos(_TURNS), np.sin(_TURNS)]))[:, None]
_BLEED, _EDGE = 0.002, 0.02
"""Radians by which depth bleeds from an edge, and the share of the distance that makes one."""


def to_front(sensor: Sensor, pixels: Floats, points: Floats) -> Floats:
    """`points` (k, 3), with those that float behind an edge moved up to the thing whose edge it is.

    A depth camera gives some pixels at an edge a depth between those of its two sides.
    """
    reach = max(round(_BLEED * sensor.camera.fx), 1)
    depths = sensor.read((pixels[..., None] + _AROUND * reach).astype(np.float32)).depths
    shares = np.where(depths > 0, depths, np.inf).min(axis=1) / points[:, 2]
    return np.asarray(points * np.where(shares < 1 - _EDGE, shares, 1)[:, None])


def gives_way(sensor: Sensor, pixels: Floats, points: Floats) -> Bools:
    """Which `points` (k, 3), seen at `pixels` (2, k), belong to a leaf or to the robot.

    The map is coarser than a wire, and depth bleeds from a near thing's edge. So a point is judged
    by what is beside it: a broad patch of leaf, or of the robot, at its depth or before it.
    """
    depths = points[:, 2, None, None]
    least = _LEAST_CELLS * max(*sensor.scene.cell_size, 2)
    reach = np.maximum(_BREADTH * sensor.camera.fx / depths, least)
    probes = sensor.read((pixels[..., None, None] + _PROBES * reach).astype(np.float32))
    soft = sensor.scene.at(probes.pixels) == Material.LEAF
    if sensor.keep_out:
        soft |= sensor.is_robot(points[:, None, None] * (probes.depths / depths)[..., None])
    backed = soft & (probes.depths > 0) & (probes.depths < depths + _BEND) | probes.robot
    directions = backed[..., 0] & backed[..., 1]
    return np.asarray((directions & np.roll(directions, 1, axis=1)).any(axis=1))


def looks_like_skin(codes: Ints, materials: Array, skin: Bools) -> Bools:
    """Which samples (n, s) show their own fruit, whatever their depth says.

    Between a leaf and the fruit behind it float stray depths that have the fruit's colour.
    """
    bins, counts = color_bins(codes), skin.sum(axis=1, keepdims=True)
    alike = histograms(bins, skin).take(bins) > _SKIN_COLOR_SHARE * counts
    is_fruit = materials == Material.FRUIT
    # The map has a say only on a crop that it knows.
    is_known = 2 * (is_fruit & skin).sum(axis=1, keepdims=True) > counts
    return np.asarray(alike & (is_fruit | ~is_known))
