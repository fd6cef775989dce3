"""The fruit of one frame that are fit to calibrate by."""

from collections.abc import Callable

import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame
from picking_perception.core.geometry import traces
from picking_perception.picking.locate.locator import locate
from picking_perception.picking.robot import ImageMask
from picking_perception.picking.sampling import Sensor
from picking_perception.settings import Settings
from picking_perception.trust import Trust, size_fault

_LEAST_VISIBLE = 0.3
_MOST_FRUIT = 40
"""In a frame. The most precise are kept."""


class Spotter:
    def __init__(
        self, settings: Settings, crop: Crop, detect: Callable[[Frame], Detections]
    ) -> None:
        self._settings, self._crop, self._detect = settings, crop, detect
        self._is_group = np.array([kind.group for kind in crop.classes])
        self._mask = ImageMask(settings.image_mask) if settings.image_mask else None
        self._trust = Trust()

    def sightings(self, frame: Frame) -> Array:
        """In the optical frame. A frame that the node would not trust raises its fault."""
        settings, target_frame = self._settings, self._settings.target_frame
        verdict = self._trust.judge(frame, target_frame, is_cropped=settings.image_is_cropped)
        if verdict.fault:
            raise InputError(verdict.fault)
        detections = self._detect(frame)
        detections = detections[~self._is_group[detections.classes]]
        mask = self._mask.fitted(*frame.color.shape[1::-1]) if self._mask else None
        sensor = Sensor.of(frame, detections.scene, settings.keep_out_regions, mask)
        found = locate(sensor, detections, self._crop, frame.poses[target_frame][2, :3])
        found = found[np.isfinite(found["diameter"])]
        found = found[~sensor.is_robot(found["center"])]
        if fault := size_fault(found["diameter"], self._crop):
            raise InputError(fault)
        found = found[(found["visible"] >= _LEAST_VISIBLE) & (found["flat"] == 0)]
        return np.asarray(found[traces(found["covariance"]).argsort()[:_MOST_FRUIT]])
