"""From observations to a calibration, or to the reason why there is none."""

from dataclasses import dataclass

import numpy as np

from picking_perception.calibration.adjustment import (
    CLOCK,
    DEPTH_SCALE,
    ROTATION,
    TRANSLATION,
    Fit,
    adjust,
    linearised,
)
from picking_perception.calibration.association import by_following, by_place, held_fruit
from picking_perception.calibration.observability import Quantity, quantities
from picking_perception.calibration.observations import MAX_TIME_OFFSET, Correction, Observations
from picking_perception.calibration.uncertainty import covariance_of, deviation, placement_error
from picking_perception.core.arrays import Ints, Pose
from picking_perception.core.errors import InputError
from picking_perception.core.geometry import inverted, lengths, transformed

_ROUNDS = 2
"""Of association and adjustment. Each makes the other better."""
_LEAST_KEYFRAMES = 10
_MAX_SCATTER = 0.02
"""Metres. Fruit that still wander by more are not standing still."""
_MAX_CLOCK_ERROR = 0.01
_STILL = 0.002
"""Metres, and radians, within which a mount has not moved."""
_HELD_ADVICE = (
    "for a camera that the arm does not carry, put a fruit in the gripper, and give --held with "
    "the gripper's frame as --target-frame"
)


class CalibrationError(InputError):
    """The recording does not show the calibration."""


@dataclass(frozen=True, kw_only=True)
class Task:
    target_frame: str
    mount_frame: str
    is_held: bool = False
    """The fruit is in the gripper, whose frame is the target frame."""
    camera_frame: str | None = None
    """The frame whose joint is wanted. None: the driver's root frame."""


@dataclass(frozen=True, kw_only=True)
class Solution:
    """Each error is a bound that holds nine times in ten."""

    correction: Correction
    hand_eye_error: float
    translation_error: float
    rotation_error: float
    time_offset_error: float
    depth_factor_error: float
    error_before: float
    """How far the old mount and depth scale misplaced a fruit, as a root mean square."""
    scatter_before: float
    scatter_after: float
    fruit: int
    sightings: int
    keyframes: int
    distances: tuple[float, float]
    """Between which nine sightings in ten were."""
    weakest: Quantity


def solve(seen: Observations, mount: Pose, task: Task, tolerance: float) -> Solution:
    """`mount` is as /tf has it. A result that may be off by over the `tolerance` is refused."""
    _require_motion(seen, task)
    start = Correction(mount)
    rough, _ = _fitted(seen, start, task, is_rough=True)
    # Only the rough association follows a fruit that wanders. The fine one would split it up.
    _require_stillness(rough.scatter, task)
    fit, fruit = _fitted(seen, rough.correction, task, is_rough=False)
    correction, shown = fit.correction, quantities(fit, task.mount_frame)
    _require_excitation(shown, task)
    _require_clock_in_range(fit)

    covariance = covariance_of(fit)
    before = _of_enough_fruit(linearised(seen, fruit, start), task)
    placed_before = transformed(
        inverted(correction.mount) @ mount, fit.points / correction.depth_factor
    )
    near, far = np.quantile(lengths(fit.points), [0.05, 0.95]).tolist()
    solution = Solution(
        correction=correction,
        hand_eye_error=placement_error(fit, covariance),
        translation_error=deviation(covariance, TRANSLATION),
        rotation_error=deviation(covariance, ROTATION),
        time_offset_error=deviation(covariance, CLOCK),
        depth_factor_error=deviation(covariance, DEPTH_SCALE),
        error_before=float(np.sqrt(np.mean(lengths(placed_before - fit.points) ** 2))),
        scatter_before=before.scatter,
        scatter_after=fit.scatter,
        fruit=int(fit.fruit.max()) + 1,
        sightings=len(fit.fruit),
        keyframes=len(np.unique(fit.keyframes)),
        distances=(near, far),
        weakest=min(shown[:-1], key=lambda quantity: quantity.excitation),
    )
    _require_precision(solution, shown[-1], tolerance)
    return solution


def how_to_do_better(solution: Solution) -> str:
    return (
        f"record for longer, in calm air and near to several fruit; the motion shows "
        f"{solution.weakest.name} least, so {solution.weakest.cure}"
    )


def _fitted(
    seen: Observations, correction: Correction, task: Task, *, is_rough: bool
) -> tuple[Fit, Ints]:
    """The fit, and the fruit of each sighting."""
    for _ in range(_ROUNDS):
        if task.is_held:
            fruit = held_fruit(seen, correction, is_rough=is_rough)
        else:
            fruit = by_following(seen, correction) if is_rough else by_place(seen, correction)
        fit = _of_enough_fruit(adjust(seen, fruit, correction), task)
        correction = fit.correction
    return fit, fruit


def _require_motion(seen: Observations, task: Task) -> None:
    poses = seen.paths[np.isfinite(seen.paths).all(axis=(2, 3))]
    if len(poses) and np.ptp(poses, axis=0).max() < _STILL:
        raise CalibrationError(
            f"{task.mount_frame} does not move in {task.target_frame}, so the recording shows "
            "neither the camera's position and rotation, nor the depth's scale, nor the clock's "
            "offset: turn it 15 degrees to each side about two axes, and move it 10 cm to each "
            "side in two directions" + ("" if task.is_held else f"; or, {_HELD_ADVICE}")
        )


def _of_enough_fruit(fit: Fit | None, task: Task) -> Fit:
    count = 0 if fit is None else len(np.unique(fit.keyframes))
    if fit is not None and count >= _LEAST_KEYFRAMES:
        return fit
    what = f"a fruit held in {task.target_frame}" if task.is_held else "a fruit"
    cure = "record for 20 s or more, moving smoothly, with the same fruit in plain view"
    raise CalibrationError(
        f"{what} was found again in only {count} frames, and {_LEAST_KEYFRAMES} are needed: "
        f"{cure}; check that the model or --detections finds them, and that --target-frame is right"
    )


def _require_stillness(wandering: float, task: Task) -> None:
    if wandering > _MAX_SCATTER:
        raise CalibrationError(
            f"no calibration keeps the fruit in one place in {task.target_frame}: they still "
            f"wander by {1000 * wandering:.0f} mm. Check that they are still in that frame (wind, "
            f"odometry), that /tf follows the robot, and that time_offset is right to "
            f"{MAX_TIME_OFFSET:g} s" + ("" if task.is_held else f"; {_HELD_ADVICE}")
        )


def _require_excitation(shown: list[Quantity], task: Task) -> None:
    if hidden := [quantity for quantity in shown if quantity.excitation < 1]:
        causes = "; nor ".join(f"{quantity.name}: {quantity.cure}" for quantity in hidden)
        advice = "" if task.is_held else f". If {task.mount_frame} cannot, then {_HELD_ADVICE}"
        raise CalibrationError(f"the motion does not show {causes}{advice}")


def _require_clock_in_range(fit: Fit) -> None:
    if abs(fit.correction.time_offset) >= MAX_TIME_OFFSET:
        raise CalibrationError(
            f"the camera's clock is off by more than {MAX_TIME_OFFSET:g} s: synchronise it, or "
            f"add {fit.correction.time_offset:g} to the setting time_offset and run this again"
        )


def _require_precision(solution: Solution, clock: Quantity, tolerance: float) -> None:
    if solution.hand_eye_error > tolerance:
        raise CalibrationError(
            f"the recording places a fruit only to {1000 * solution.hand_eye_error:.0f} mm, and "
            f"the tolerance is {1000 * tolerance:g} mm: {how_to_do_better(solution)}"
        )
    if solution.time_offset_error > _MAX_CLOCK_ERROR:
        raise CalibrationError(
            f"the motion shows {clock.name} only to {1000 * solution.time_offset_error:.0f} ms: "
            f"{clock.cure}"
        )
