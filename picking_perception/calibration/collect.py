"""One pass through a bag, for its keyframes."""

from collections import deque
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from picking_perception.calibration.joint import Mounting
from picking_perception.calibration.keyframes import KeyframeChooser
from picking_perception.calibration.observations import PATH_TIMES, Keyframe, Observations
from picking_perception.calibration.solve import CalibrationError, Task
from picking_perception.calibration.spotting import Spotter
from picking_perception.core.errors import InputError, TransformError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.reporting.faults import Faults
from picking_perception.settings import Settings
from picking_perception.sources.bags.bag import TF_TYPES, Bag, bag_files
from picking_perception.sources.bags.frames import bag_frames
from picking_perception.sources.transforms import TransformBuffer

_PATH_NS = [round(seconds * 1e9) for seconds in PATH_TIMES.tolist()]
_PATH_IS_IN_NS = 1_000_000_000
"""By an image this much later, /tf has told the whole of a keyframe's path."""
_RIGID = 0.001
"""Metres, and radians, by which a fixed camera may seem to move on its mount."""
_RECORD = "record a bag of colour, depth, camera_info, /tf and /tf_static"


def collect(
    recording: Path, settings: Settings, task: Task, spotter: Spotter, faults: Faults
) -> tuple[Observations, Mounting]:
    if not recording.exists():
        raise InputError(f"{recording} does not exist")
    if not (files := bag_files(recording)):
        raise InputError(f"{recording} is no bag, so it does not tell the motion: {_RECORD}")
    collector = _Collector(settings, task, spotter)
    with closing(Bag(files, faults.add)) as bag:
        if not set(TF_TYPES) & set(bag.types.values()):
            raise InputError(f"{recording} has no /tf, so it does not tell the motion: {_RECORD}")
        for frame in bag_frames(bag, settings, faults.add, collector.transforms):
            if isinstance(frame, LostFrame):
                faults.add(frame.cause, frame.index, lost=True)
            elif fault := collector.add(frame):
                faults.add(fault, frame.index, lost=True)
    keyframes = collector.finish()
    if not keyframes or collector.mounting is None:
        raise InputError(f"no frame of {recording} can be used: {faults.why_no_frame()}")
    return Observations.of(keyframes), collector.mounting


class _Collector:
    def __init__(self, settings: Settings, task: Task, spotter: Spotter) -> None:
        self.transforms = TransformBuffer()
        self.mounting: Mounting | None = None
        self._settings, self._task, self._spotter = settings, task, spotter
        self._chooser = KeyframeChooser()
        self._keyframes: list[Keyframe] = []
        self._pathless: deque[tuple[int, Keyframe]] = deque()

    def add(self, frame: Frame) -> str | None:
        """Gives the frame's fault, if it has one."""
        stamp_ns = self._settings.transform_stamp(frame.stamp_ns or 0)
        if self._pathless and self._pathless[-1][1].epoch != frame.epoch:
            self._pathless.clear()  # /tf has forgotten their time.
        while self._pathless and self._pathless[0][0] + _PATH_IS_IN_NS < stamp_ns:
            self._complete(*self._pathless.popleft())
        number = self._chooser.number_for(frame.poses[self._task.target_frame])
        if number is None:
            return None
        try:
            self._check_mounting(frame.frame_id, stamp_ns)
        except TransformError as error:
            return str(error)
        try:
            found = self._spotter.sightings(frame)
        except InputError as error:
            return str(error)
        path = np.full((len(_PATH_NS), 4, 4), np.nan)
        keyframe = Keyframe(number, frame.epoch, found["center"], found["covariance"], path)
        self._pathless.append((stamp_ns, keyframe))
        return None

    def finish(self) -> list[Keyframe]:
        while self._pathless:
            self._complete(*self._pathless.popleft())
        return self._keyframes

    def _complete(self, stamp_ns: int, keyframe: Keyframe) -> None:
        frames = self._task.target_frame, self._task.mount_frame
        for pose, offset_ns in zip(keyframe.path, _PATH_NS, strict=True):
            with suppress(TransformError):  # As at the recording's two ends.
                pose[:] = self.transforms.lookup(*frames, stamp_ns + offset_ns, cubic=True)
        kept = (*self._keyframes, keyframe)
        self._keyframes = [each for each in kept if self._chooser.keeps(each.number)]

    def _check_mounting(self, optical_frame: str, stamp_ns: int) -> None:
        task = self._task
        now = Mounting.on(
            self.transforms, task.mount_frame, optical_frame, task.camera_frame, stamp_ns
        )
        self.mounting = self.mounting or now
        if np.abs(now.mount_from_optical - self.mounting.mount_from_optical).max() > _RIGID:
            raise CalibrationError(
                f"by /tf the camera moves against {task.mount_frame}: give as --mount-frame the "
                "link that it is fixed to"
            )
