"""Reasons not to hand a frame's targets to an arm."""

import numpy as np

from picking_perception.core.arrays import Array, Pose
from picking_perception.core.frame import Frame
from picking_perception.core.targets import Status, Targets
from picking_perception.sources.health import FROZEN

_SAMPLE_STEP = 16
_STILL = 0.003
"""Metres, and radians, that a camera may seem to move while its image does not change."""


class FreezeWatch:
    """Tells a frozen image from a still scene, which a simulator renders alike each time.

    Targets from a repeated image are as right as they were, until the camera moves.
    """

    def __init__(self) -> None:
        self._sample: Array = np.empty(0)
        self._first_poses: list[Pose] = []

    def distrust(self, frame: Frame) -> str | None:
        sample, poses = frame.color[::_SAMPLE_STEP, ::_SAMPLE_STEP], list(frame.poses.values())
        if not np.array_equal(sample, self._sample):
            self._sample, self._first_poses = sample.copy(), poses
        elif not np.allclose(poses[:1], self._first_poses[:1], rtol=0, atol=_STILL):
            return FROZEN
        return next((warning for warning in frame.warnings if warning != FROZEN), None)


def absurdity(targets: Targets, warnings: tuple[str, ...]) -> str | None:
    """Fruit of absurd size mean that the node is blind, unless others are sound enough to pick."""
    return warnings[0] if warnings and Status.PICKABLE not in targets.statuses else None


def staleness(*, age: float, spent: float, limit: float, now_ns: int) -> str | None:
    """Why targets are too old, if they are. Of their `age`, the node itself `spent` a part."""
    if abs(age) <= limit:
        return None
    if now_ns == 0:
        return "use_sim_time is set, but nothing has come on /clock: play the bag with --clock"
    if age < 0 or age - spent > 10 * max(limit, 1):
        return (
            f"the images' stamps are {abs(age):.1f} s {'behind' if age > 0 else 'ahead of'} the "
            "node's clock, so the clocks differ: set use_sim_time:=true for a bag or a simulator, "
            "or synchronise the computers"
        )
    stale = f"the targets are stale, {age:.2f} s old against a max_target_age of {limit:g} s"
    if spent > age / 2:
        return f"{stale}: processing is too slow; use a faster runtime or model"
    return f"{stale}: the images come late; check the driver's load, and the clocks"
