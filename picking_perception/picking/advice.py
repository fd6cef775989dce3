"""Words for the settings and models that keep all fruit from being offered."""

from collections.abc import Sequence

import numpy as np

from picking_perception.core.crop import Crop
from picking_perception.core.geometry import error_bounds
from picking_perception.core.reasons import Reason
from picking_perception.picking.settings import PickingSettings
from picking_perception.picking.sightings import SHIFT_SIGMAS
from picking_perception.picking.track.mount import MountWatch

_SIGMAS = float(error_bounds(np.eye(3)))
"""The 99% bound of an error whose standard deviation is 1 on each axis."""
_LEAST_TRAVEL_ERROR = 0.01
_MANY_MISSES = 7


def mount_advice(
    settings: PickingSettings, mount: MountWatch, reports: Sequence[bool]
) -> tuple[str, ...]:
    found, cure = [], "run `picking-perception calibrate`, and start the node again"
    if mount.error > SHIFT_SIGMAS * settings.hand_eye_error:
        sign = (
            "all the fruit have stepped aside at once, so the camera was knocked or the base slid"
            if mount.is_knocked
            else "still fruit move with the camera, so its calibration or the odometry is wrong"
        )
        found.append(
            f"{sign}: centres are {1000 * mount.error:.0f} mm off or more, and their covariance "
            f"is widened to match; {cure}"
        )
    elif mount.was_shifted:
        found.append(
            "all the fruit once stepped aside together, and none has been picked since: the base "
            f"or the trees may have moved; if the camera has slid on its mount, {cure}"
        )
    if (share := mount.parallax.travel_error) > _LEAST_TRAVEL_ERROR:
        found.append(
            f"odometry and depth disagree by {share:.1%} on how far the base has gone: if the "
            f"odometry is right, every depth is that much off; {cure}"
        )
    if not found and (misses := len(reports) - sum(reports)) >= _MANY_MISSES:
        found.append(
            f"{misses} of the last {len(reports)} picks failed: if the gripper arrives off centre, "
            f"the camera's mount is wrong in a way that driving cannot show; {cure}"
        )
    return tuple(found)


def advice(
    settings: PickingSettings, crop: Crop, reasons: Sequence[Reason | None], mount_error: float
) -> tuple[str, ...]:
    found, tolerance = [], settings.tolerance_for(crop)
    own_bound = _SIGMAS * settings.hand_eye_error
    is_own_fault = own_bound and mount_error <= SHIFT_SIGMAS * settings.hand_eye_error
    if own_bound > tolerance or (
        is_own_fault and Reason.CALIBRATION in reasons and None not in reasons
    ):
        found.append(
            f"no fruit can be offered: a hand_eye_error of {settings.hand_eye_error:g} m on each "
            f"axis uses up {1000 * own_bound:.1f} mm of the {1000 * tolerance:g} mm tolerance; "
            "calibrate better, or raise tolerance if the gripper allows it"
        )
    if Reason.UNSTATED in reasons and not any(map(crop.is_for_picking, crop.classes)):
        missing = "which of its classes to pick" if crop.size_is_stated else "its size"
        found.append(
            f"no fruit can be offered: the model does not state {missing}; "
            "give pick and diameter_range, in its model.yaml or as settings"
        )
    if (settings.min_reach or settings.max_reach) and not settings.arm_frame:
        found.append("reach is measured from the camera: set arm_frame to measure it from the arm")
    return tuple(found)
