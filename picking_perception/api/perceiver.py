"""The node's pipeline, for a program that has arrays and no ROS."""

import logging
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from picking_perception.api.arrays import frame_of, stamp_ns_of
from picking_perception.api.result import Claim, Result, Target
from picking_perception.core.errors import PickingError, SettingsError
from picking_perception.core.frame import Frame
from picking_perception.detection.detector import Detector
from picking_perception.detection.settings import DetectionSettings
from picking_perception.perceiver import FramePerceiver
from picking_perception.picking.handover import claims
from picking_perception.picking.settings import PickingSettings
from picking_perception.reporting.records import frame_record
from picking_perception.settings import load_settings

__all__ = ["Claim", "Perceiver", "PickingError", "Result", "Target"]
_OF_DEPTH = ("depth_unit", "depth_correction")


class Perceiver(FramePerceiver):
    """Turns RGB-D arrays into pick targets. Use it from one thread at a time.

    >>> perceiver = Perceiver(model="apple")
    >>> for target in perceiver(rgb, depth, camera_matrix).pickable:
    ...     print(target.center, target.approach)
    """

    def __init__(self, config: str | Path | None = None, **settings: Any) -> None:
        """`settings` are the node's, and win over those of the YAML file `config`."""
        values = {name: _plain(value) for name, value in settings.items()}
        loaded = load_settings(Path(config) if config else None).updated(values)
        groups = (DetectionSettings, PickingSettings)
        usable = {declared.name for group in groups for declared in group.declarations()}
        if unusable := {name.rpartition(".")[2] for name in values} - usable - {*_OF_DEPTH}:
            raise SettingsError(f"{min(unusable)} is a setting of the node or of replay only")
        super().__init__(loaded, partial(Detector, with_scene=True))
        self._frame: Frame | None = None
        self._fault: str | None = None

    def __call__(
        self,
        rgb: ArrayLike,
        depth: ArrayLike,
        camera_matrix: ArrayLike,
        *,
        distortion: ArrayLike = (),
        stamp: float | None = None,
        poses: Mapping[str, ArrayLike] | None = None,
    ) -> Result:
        """`depth` is aligned to `rgb`, in uint16 millimetres or float metres.

        With a `stamp`, in seconds, fruit are tracked from call to call. `poses` has the 4x4 pose
        of the camera's optical frame in each frame that the settings name.
        """
        frame = frame_of(rgb, depth, camera_matrix, distortion, stamp, poses or {}, self.settings)
        targets, self._frame = self.perceive(frame), frame
        if targets.fault and not self._fault:  # or a caller who only iterates would see no cause
            logging.getLogger(__name__).warning("no fruit is pickable: %s", targets.fault)
        self._fault = targets.fault
        return Result(frame, targets, (*self.detector.warnings, *self.pipeline.warnings))

    def offers(self, arm: str) -> Result:
        """The last frame's fruit, as one of several `arms` can pick them."""
        self.pipeline.check_arm(arm)
        if self._frame is None or arm not in self.pipeline.offers:
            raise claims.ClaimError("there is no target yet: no frame has been processed")
        return Result(self._frame, self.pipeline.offers[arm], self.pipeline.warnings)

    def claim(self, now: float, *, fruit_id: int | None = None, arm: str = "") -> Claim:
        """Holds the best target, or the named one. `now` is on the stamps' clock."""
        return _public(self.pipeline.claim(stamp_ns_of(now), arm, fruit_id))

    def claimed(self, now: float, *, arm: str = "") -> Claim | None:
        """The live claim, as the frames since have left it."""
        claim = self.pipeline.live_claim(stamp_ns_of(now), arm)
        return _public(claim) if claim else None

    def report(self, now: float, *, picked: bool, arm: str = "") -> None:
        self.pipeline.report(picked, stamp_ns_of(now), arm)

    def release(self, now: float, *, arm: str = "") -> None:
        self.pipeline.release(stamp_ns_of(now), arm)


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _public(claim: claims.Claim) -> Claim:
    target = Target(**frame_record(0, claim.target)["targets"][0])
    reason = claim.obstacle.value if claim.obstacle else None
    return Claim(claim.id, target, reason, claim.seconds_left)
