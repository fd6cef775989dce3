"""The robot in its own view: which places are its parts, and which it can reach."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from picking_perception.core.arrays import Bools, Floats, Pose
from picking_perception.core.detections import Detections
from picking_perception.core.errors import SettingsError
from picking_perception.core.geometry import lengths, transformed
from picking_perception.picking.sampling import inside, pose_of
from picking_perception.picking.settings import PickingSettings
from picking_perception.sources.images import read_image

_MOST_STRETCH = 0.02
"""The share by which a mask's shape may differ from the frame's."""


def reachable(settings: PickingSettings, poses: Mapping[str, Pose], points: Floats) -> Bools:
    found = np.ones(len(points), bool)
    if settings.workspace:
        found = inside(settings.workspace_regions, poses, points)
    if settings.arm_frame:
        points = transformed(pose_of(settings.arm_frame, poses), points)
    distances = lengths(points)
    return found & (distances >= settings.min_reach) & (distances <= settings.greatest_reach)


def outside(mask: Bools, detections: Detections) -> Detections:
    """Those whose middles are not under the mask."""
    middles = (detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2
    x, y = np.clip(middles, 0, np.subtract(mask.shape[::-1], 1)).astype(np.intp).T
    return detections[~mask[y, x]]


class ImageMask:
    """The pixels that always show the robot."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._drawn: Bools = read_image(Path(path).expanduser()).mean(axis=2) > 127
        self._fitted: Bools = self._drawn
        if self._drawn.all():
            raise SettingsError(f"image_mask {path} is all white: paint only the robot white")

    def fitted(self, width: int, height: int) -> Bools:
        """The mask at the frame's size, which may differ from its own by a scale only."""
        if self._fitted.shape != (height, width):
            own_height, own_width = self._drawn.shape
            if abs(own_width / own_height * height / width - 1) > _MOST_STRETCH:
                raise SettingsError(
                    f"image_mask {self._path} is {own_width}x{own_height}, but frames are "
                    f"{width}x{height}: draw it on a frame of this camera"
                )
            drawn = self._drawn.view(np.uint8)
            self._fitted = cv2.resize(drawn, (width, height), interpolation=cv2.INTER_NEAREST) > 0
        return self._fitted
