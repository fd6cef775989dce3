"""Signs that a camera delivers images without seeing."""

import zlib
from dataclasses import replace

import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.core.frame import Frame

BLACK = "the colour image is black: check the lens cap, the exposure and the lighting"
FROZEN = "the colour image is frozen (new stamps, the same pixels): restart the camera's driver"
NO_DEPTH = "the depth image is empty: check the depth sensor's window, and its nearest range"
_BLACK_LEVEL = 12
_FROZEN_NS = 1_000_000_000


class ImageWatch:
    """Looks at a sparse grid of each frame. A real sensor's noise never repeats on it."""

    def __init__(self) -> None:
        self._checksum = -1
        self._changed_ns = 0

    def checked(self, frame: Frame) -> Frame:
        """The frame, with its warnings filled in."""
        sample = _sparse(frame.color)
        checksum, stamp_ns = zlib.crc32(sample.data), frame.stamp_ns or 0
        if checksum != self._checksum or stamp_ns < self._changed_ns:
            self._checksum, self._changed_ns = checksum, stamp_ns
        warnings = []
        if np.count_nonzero(sample > _BLACK_LEVEL) <= sample.size // 1000:
            warnings.append(BLACK)
        elif stamp_ns - self._changed_ns >= _FROZEN_NS:
            warnings.append(FROZEN)
        if frame.depth is not None:
            distances = _sparse(frame.depth.as_sensed)
            if not (np.isfinite(distances) & (distances > 0)).any():
                warnings.append(NO_DEPTH)
        return replace(frame, warnings=tuple(warnings)) if warnings else frame


def _sparse(image: Array) -> Array:
    step = max(min(image.shape[:2]) // 40, 1)
    return np.ascontiguousarray(image[::step, ::step])
