"""A bag in, a calibration out."""

from collections.abc import Callable
from pathlib import Path

from picking_perception.calibration.collect import collect
from picking_perception.calibration.result import Calibration
from picking_perception.calibration.solve import CalibrationError, Task, how_to_do_better, solve
from picking_perception.calibration.spotting import Spotter
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame
from picking_perception.reporting.faults import Faults
from picking_perception.settings import Settings

_USABLE_SHARE = 0.25
"""Of the tolerance. With a larger `hand_eye_error`, few fruit or none are offered."""


def calibrate(
    recording: Path,
    task: Task,
    settings: Settings,
    crop: Crop,
    detect: Callable[[Frame], Detections],
) -> Calibration:
    """Logs what went wrong on the way. A CalibrationError says what the recording lacks."""
    if not settings.depth_topic:
        raise InputError("calibration needs depth: set depth_topic")
    # Fruit out of reach calibrate as well as any, and a held one is inside the gripper's keep_out.
    keep_out = () if task.is_held else settings.keep_out
    settings = settings.updated(
        {"target_frame": task.target_frame, "arm_frame": "", "workspace": "", "keep_out": keep_out}
    )
    faults = Faults()
    seen, mounting = collect(recording, settings, task, Spotter(settings, crop, detect), faults)
    try:
        solution = solve(seen, mounting.mount_from_optical, task, settings.tolerance_for(crop))
    except CalibrationError as error:
        if faults.lost_frames < len(seen.numbers):
            raise
        raise CalibrationError(
            f"most frames were lost ({faults.why_no_frame()}), and {error}"
        ) from None
    if solution.hand_eye_error > _USABLE_SHARE * settings.tolerance_for(crop):
        faults.add(
            f"a hand_eye_error of {1000 * solution.hand_eye_error:.1f} mm leaves little or none of "
            f"the tolerance, so few fruit will be offered: {how_to_do_better(solution)}"
        )
    faults.tell()
    return Calibration(solution, task, mounting, settings)
