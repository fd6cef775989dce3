"""Telling a jump in odometry from fruit that moved: all of them seem to move at once."""

import numpy as np

from picking_perception.core.arrays import Floats, Pose
from picking_perception.core.frame import NANOSECOND, Frame
from picking_perception.core.geometry import inverted, lengths, squared_distances, transformed
from picking_perception.picking.sampling import pose_of
from picking_perception.picking.track.odometry import align

LEAST_JUMP = 0.025
"""Metres. A smaller one leaves each fruit with its track, and shows as sway."""
_IN_PLACE = 0.012
_WITNESSES = 3
"""Fruit that must agree on a jump which the poses themselves do not show."""
_JOLT, _MOST_ACCELERATION = 0.02, 2.0
"""Metres, and m/s². An arm's base that strays further from its course has not really done so."""
_SMOOTH = 0.004
_LONGEST_STEP = 0.1
"""Seconds. A slow camera or a lost frame does not excuse a larger jump."""
_WATCHED = 0.7 * np.eye(3)
"""Points at arm's length from the base, where a turn shows too."""


class BaseWatch:
    """Sees a jump by the arm's base alone, for when the arm hides all the fruit."""

    def __init__(self) -> None:
        self.is_jolted = False
        self.is_smooth = True
        """It has stood still, or kept to its course."""
        self.place: Floats | None = None
        self._recent: list[tuple[int, Floats]] = []

    def observe(self, frame: Frame, target_from_camera: Pose, arm_frame: str) -> None:
        """With no `arm_frame`, the camera stands in for the base, but may move as it likes."""
        if frame.stamp_ns is None:
            return
        base = target_from_camera
        if arm_frame:
            base = base @ inverted(pose_of(arm_frame, frame.poses))
            self.place = base[:3, 3]
        now = transformed(base, _WATCHED)
        recent, self._recent = self._recent, [*self._recent[-1:], (frame.stamp_ns, now)]
        if not recent:
            return
        (first_ns, first), (last_ns, last) = recent[0], recent[-1]
        step_ns = frame.stamp_ns - last_ns
        going_on = last + (last - first) * step_ns / max(last_ns - first_ns, 1)
        stray = float(min(lengths(now - going_on).max(), lengths(now - last).max()))
        limit = _JOLT + _MOST_ACCELERATION * min(step_ns * NANOSECOND, _LONGEST_STEP) ** 2
        self.is_jolted, self.is_smooth = bool(arm_frame) and stray > limit, stray < _SMOOTH


def true_pose(seen: Floats, known: Floats, pose: Pose, expected: list[Pose]) -> Pose | None:
    """Where the camera really is, if that is not at `pose`.

    `seen` are centres in the camera's frame, and `known` those of the last frame, in the map.
    `expected` are the poses that it would have if it had gone on as before, or stood still.
    """
    if not len(seen) or not len(known):
        return None
    most = min(len(seen), len(known))
    if 3 * _matches(seen, known, pose, LEAST_JUMP) > most:
        return None
    for start in expected:
        if (motion := align(seen, transformed(inverted(start), known))) is None:
            continue
        found = start @ motion
        needed = _WITNESSES if _shift(seen, found, start) > _IN_PLACE else 1
        is_agreed = _matches(seen, known, found, _IN_PLACE) >= max(needed, most / 2)
        if is_agreed and _shift(seen, found, pose) > LEAST_JUMP:
            return found
    return None


def _matches(seen: Floats, known: Floats, pose: Pose, within: float) -> int:
    return int((squared_distances(transformed(pose, seen), known).min(axis=1) < within**2).sum())


def _shift(seen: Floats, first: Pose, second: Pose) -> float:
    return float(np.median(lengths(transformed(first, seen) - transformed(second, seen))))
