"""Which frames are worth looking at, so that neither time nor memory grows with a recording."""

import numpy as np

from picking_perception.core.arrays import Pose

_LEAST_STEP = 0.007
"""Metres, or radians, by which a view must differ from the last to be a new one."""
_REPEATS = 3
"""Keyframes of one view, so that a pause does not outweigh the motion."""
BURST, MAX_BURSTS = 100, 10


class KeyframeChooser:
    """Of a long recording it keeps evenly spread bursts: within one, fruit are easy to follow."""

    def __init__(self) -> None:
        self._view: Pose | None = None
        self._repeats = self._count = 0
        self._stride = 1

    def number_for(self, target_from_camera: Pose) -> int | None:
        """The keyframe's number, if the next frame is to be one."""
        if self._view is None or np.abs(target_from_camera - self._view).max() > _LEAST_STEP:
            self._view, self._repeats = target_from_camera, 0
        self._repeats += 1
        if self._repeats > _REPEATS:
            return None
        number, self._count = self._count, self._count + 1
        if number >= BURST * MAX_BURSTS * self._stride:
            self._stride *= 2
        return number if self.keeps(number) else None

    def keeps(self, number: int) -> bool:
        """Turns false for every second burst whenever there are too many."""
        return number // BURST % self._stride == 0
