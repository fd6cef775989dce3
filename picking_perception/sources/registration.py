"""Bringing depth onto the colour image's pixel grid."""

from functools import lru_cache

import cv2
import numpy as np

from picking_perception.arrays import Array, Floats, Pose
from picking_perception.camera import Camera
from picking_perception.errors import InputError
from picking_perception.frame import Depth
from picking_perception.sources.calibration import same_shape

_MAX_FOOTPRINT = 16


def stretched(depth: Depth, camera: Camera) -> Depth:
    """Depth of the colour camera's own view, at the colour image's size."""
    height, width = depth.values.shape
    if (width, height) == (camera.width, camera.height):
        return depth
    if not same_shape((width, height), (camera.width, camera.height)):
        raise InputError(
            f"depth is {width}x{height} and colour {camera.width}x{camera.height}, so they are "
            "not aligned: use aligned depth, or supply the depth's own camera_info"
        )
    values = cv2.resize(
        depth.values, (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT
    )
    return Depth(values, depth.metres_per_unit)


def registered(depth: Depth, depth_camera: Camera, camera: Camera, color_from_depth: Pose) -> Depth:
    """Each depth pixel covers the colour pixels under its corners, and the nearest wins."""
    rows, columns = np.nonzero(np.isfinite(depth.values) & (depth.values > 0))
    distances = depth.values[rows, columns] * depth.metres_per_unit
    rays = _corner_rays(depth_camera)
    corners = [
        rays[rows + step, columns + step] * distances[:, None] @ color_from_depth[:3, :3].T
        + color_from_depth[:3, 3]
        for step in (0, 1)
    ]
    low, high = (np.floor(camera.project(corner) + 0.5).astype(int) for corner in corners)
    ahead = (corners[0][:, 2] + corners[1][:, 2]) / 2
    keep = (ahead > 0) & (low >= 0).all(1) & (high < (camera.width, camera.height)).all(1)
    low, high, ahead = low[keep], high[keep], ahead[keep].astype(np.float32)
    values: Array = np.full((camera.height, camera.width), np.inf, np.float32)
    span = np.minimum((high - low).max(axis=0, initial=0), _MAX_FOOTPRINT)
    for down in range(span[1] + 1):
        for across in range(span[0] + 1):
            at = low + np.array((across, down))
            inside = (at <= high).all(1)
            np.minimum.at(values, (at[inside, 1], at[inside, 0]), ahead[inside])
    return Depth(values, 1.0)


@lru_cache(maxsize=4)
def _corner_rays(camera: Camera) -> Floats:
    grid = np.meshgrid(np.arange(camera.width + 1), np.arange(camera.height + 1))
    return camera.rays(np.stack(grid, axis=-1) - 0.5)
