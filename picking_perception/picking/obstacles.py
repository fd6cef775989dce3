"""What a planner must keep clear of: all that is measured and is not known to give way."""

import cv2
import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.geometry import squared_distances
from picking_perception.core.scene import Material
from picking_perception.core.spheres import Spheres
from picking_perception.picking.rigidity import gives_way
from picking_perception.picking.sampling import Sensor

RANGE, VOXEL = 2.0, 0.01
"""Metres."""
_SPACING = 0.005
"""Between the rays, in metres at 1 m."""
_SKIN_SLACK = 0.015
"""Metres round a claimed fruit that are taken to be its skin."""
_THIN = 0.03
"""Metres by which a thing must stand out on both sides, to be doubted though it is called leaf."""


def find_obstacles(sensor: Sensor, claimed: Spheres) -> Floats:
    """One point (n, 3) in each voxel, in the camera's frame."""
    camera = sensor.camera
    step = max(round(_SPACING * camera.fx), 1)
    rows, columns = np.mgrid[: camera.height : step, : camera.width : step].astype(np.float32)
    samples = sensor.read(np.stack([columns, rows]) + np.float32(0.5))
    depths = np.where(samples.depths > 0, samples.depths, np.float32(2 * RANGE))
    # The map is coarser than a wire, and calls one that crosses foliage a leaf.
    lead = cv2.morphologyEx(depths, cv2.MORPH_BLACKHAT, np.ones((3, 3)))
    is_thin = lead > _THIN * np.square(np.maximum(depths, 1))  # as the noise grows
    doubted = (depths < RANGE) & (is_thin | (sensor.scene.at(samples.pixels) != Material.LEAF))
    pixels = samples.pixels[:, doubted]
    points = camera.rays(pixels.T - 0.5) * depths[doubted, None]
    voxels = np.floor(points / VOXEL).astype(np.int64) @ (1, 1 << 16, 1 << 32)
    kept = np.unique(voxels, return_index=True)[1]
    points, pixels = points[kept], pixels[:, kept]
    on_skin = squared_distances(points, claimed.centers) < np.square(claimed.radii + _SKIN_SLACK)
    rigid = ~(on_skin.any(axis=1) | sensor.is_robot(points))
    rigid[rigid] = ~gives_way(sensor, pixels[:, rigid], points[rigid])
    return np.asarray(points[rigid])
