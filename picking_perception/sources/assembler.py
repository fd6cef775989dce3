"""Frames from a stream of ROS messages, for the node and for `replay` alike."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from picking_perception.core.arrays import Pose
from picking_perception.core.errors import InputError, PickingError, TransformError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.core.geometry import inverted
from picking_perception.sources.capture import Capture
from picking_perception.sources.decoding import Message, frame_of, stamp_of
from picking_perception.sources.optical import axes_fault
from picking_perception.sources.pairing import DepthHistory, LateDepthError, PendingError
from picking_perception.sources.settings import SourceSettings
from picking_perception.sources.transforms import (
    REWIND_NS,
    TransformBuffer,
    TransformPendingError,
)

MAX_WAITING = 32
"""Images of each kind that are held while the rest of their frame is missing."""
_LEAP = 5.0
"""Seconds by which stamps must outrun the clock to count as a jump forward."""


@dataclass(frozen=True, eq=False)
class _Waiting:
    message: Message
    index: int
    stamp_ns: int
    arrived: float

    def follows(self, earlier: "_Waiting") -> bool:
        step = (self.stamp_ns - earlier.stamp_ns) / 1e9
        return 0 < step <= max(self.arrived - earlier.arrived, 0) + _LEAP


class FrameAssembler:
    """Pairs colour with depth, calibration and transforms. Any thread may call any method.

    Adding a message is cheap: only the frames that are taken get decoded. Take them with
    `newest_frame` live, or with `frames` from a recording.
    """

    def __init__(
        self,
        settings: SourceSettings,
        clock: Callable[[], float] = time.monotonic,
        transforms: TransformBuffer | None = None,
    ) -> None:
        """Give it a buffer of `transforms` to fill if you want to look up more between frames."""
        self.received = 0
        """Colour images so far."""
        self.dropped = 0
        """Of those, how many were passed over for a newer one."""
        self.lost = 0
        """Of those, how many were damaged, or lacked their depth, calibration or transforms."""
        self.time_jumps = 0
        """The epoch of the next frame."""
        self.problem: str | None = f"no colour image has come on {settings.color_topic}"
        """The cause and cure of the last lost frame. None once a later one was good."""
        self._axes_faults: dict[str, str] = {}
        """Kept, since a wrong frame on a wrist shows only in some of its poses."""
        self._settings = settings
        self._clock = clock
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._losses: deque[LostFrame] = deque(maxlen=2 * MAX_WAITING)
        self._last: _Waiting | None = None
        # An image far off in time is a jump or a bad stamp; the next one tells which.
        self._suspect: _Waiting | None = None
        self._depths = DepthHistory[Message](settings.max_stamp_difference, MAX_WAITING)
        self._info: Message = None
        self._depth_info: Message = None
        self._transforms = transforms or TransformBuffer()

    def add_color(self, message: Message) -> None:
        with self._lock:
            image = _Waiting(message, self.received, stamp_of(message), self._clock())
            self.received += 1
            if self._suspect and self._last and image.follows(self._last):
                self._lose_image(self._suspect, "its stamp is far from those around it")
                self._suspect = None
            self._jump(image.stamp_ns)
            if self._last is None or image.follows(self._last):
                self._queue(image)
            elif 0 <= self._last.stamp_ns - image.stamp_ns <= REWIND_NS:
                cause = "the colour stamps do not advance: the driver must stamp each image"
                self._lose_image(image, cause)
            else:
                self._suspect = image

    def lose_color(self, cause: str) -> None:
        """Counts a colour image that could not be read, so that later ones keep their index."""
        with self._lock:
            self._lose(LostFrame(self.received, None, cause))
            self.received += 1

    def add_depth(self, message: Message) -> None:
        with self._lock:
            self._depths.add(stamp_of(message), message)

    def add_camera_info(self, message: Message) -> None:
        self._info = message

    def add_depth_camera_info(self, message: Message) -> None:
        self._depth_info = message

    def add_transforms(self, message: Message, static: bool, *, ahead: bool = False) -> None:
        """Takes in a TFMessage. One that is read `ahead` of its turn stands in until that comes."""
        with self._lock:
            for transform in message.transforms:
                self._transforms.add(transform, static=static, ahead=ahead)

    @property
    def is_waiting(self) -> bool:
        """Whether a colour image is held, so that `newest_frame` is worth calling."""
        return bool(self._waiting or self._suspect)

    def newest_frame(self) -> Frame | None:
        """The newest complete frame not yet given, if any. Older ones are dropped.

        Call it after each message, and now and then besides, so that overdue images are given up.
        """
        with self._lock:
            overdue = self._clock() - self._settings.max_wait
            if self._suspect and self._suspect.arrived < overdue:
                self._jump()
            capture = None
            for waiting in reversed(list(self._waiting)):
                if capture:
                    self._waiting.remove(waiting)
                    self.dropped += 1
                else:
                    capture = self._settle(waiting, final=waiting.arrived < overdue, live=True)
        return self._decode(capture) if capture else None

    def frames(self, *, final: bool = False) -> Iterator[Frame | LostFrame]:
        """Each settled colour image in turn. `final` says that no more messages will come."""
        while True:
            with self._lock:
                if final:
                    self._jump()
                count = len(self._waiting)
                give_up = final or count > MAX_WAITING
                capture = self._settle(self._waiting[0], final=give_up) if count else None
                is_stuck = len(self._waiting) == count
            frame = self._decode(capture) if capture else None
            while self._losses:
                yield self._losses.popleft()
            if frame:
                yield frame
            if is_stuck:
                return

    def _queue(self, image: _Waiting) -> None:
        self._last = image
        self._waiting.append(image)
        if len(self._waiting) > MAX_WAITING + 2:  # Only if frames are not being taken.
            self._waiting.popleft()
            self.dropped += 1

    def _jump(self, now_ns: int | None = None) -> None:
        """Takes the suspect image, if there is one, as the first of a new epoch."""
        if self._suspect is None:
            return
        first, self._suspect = self._suspect, None
        self.time_jumps += 1
        while self._waiting:
            self._lose_image(self._waiting.popleft(), "time jumped while it waited")
        if now_ns is None:
            now_ns = first.stamp_ns + round((self._clock() - first.arrived) * 1e9)
        self._depths.rewind(now_ns)
        self._transforms.rewind(self._settings.transform_stamp(now_ns))
        self._queue(first)

    def _settle(self, waiting: _Waiting, *, final: bool, live: bool = False) -> Capture | None:
        """Takes the image off the list if it is complete, or never will be."""
        capture = None
        try:
            capture = self._gather(waiting, final=final)
            self._depths.forget_before(waiting.stamp_ns)
        except PickingError as error:
            if isinstance(error, PendingError | TransformPendingError) and not final:
                return None
            cause = str(error)
            if live and isinstance(error, LateDepthError):
                cause = error.advice(self._clock() - waiting.arrived)
            self._lose_image(waiting, cause)
        self._waiting.remove(waiting)
        return capture

    def _gather(self, waiting: _Waiting, *, final: bool) -> Capture:
        settings, info, depth = self._settings, self._info, None
        frame_id = frame_of(waiting.message) or (frame_of(info) if info else "")
        taken_ns = settings.transform_stamp(waiting.stamp_ns)
        poses: dict[str, Pose] = {}
        color_from_depth = camera_motion = fault = None
        if settings.depth_topic:
            if not self._depths:
                raise PendingError(
                    f"no depth image has come on {settings.depth_topic}: check depth_topic "
                    "(RealSense needs align_depth.enable:=true for aligned depth)"
                )
            if info is None:
                raise PendingError(
                    f"no camera_info has come on {settings.camera_info_topic}: "
                    "check camera_info_topic"
                )
            depth = self._depths.nearest(waiting.stamp_ns, final=final)
            depth_frame = frame_of(depth) or frame_of(self._depth_info or info) or frame_id
            if depth_frame != frame_id:
                color_from_depth = self._extrinsics(frame_id, depth_frame, taken_ns)
            for name in settings.needed_frames:
                poses[name] = self._transforms.lookup(name, frame_id, taken_ns)
            if settings.still_frame and stamp_of(depth) != waiting.stamp_ns:
                pose = poses[settings.still_frame]
                depth_ns = settings.transform_stamp(stamp_of(depth))
                camera_motion = self._motion(pose, frame_id, depth_ns, final=final)
            fault = self._axes_faults.get(frame_id)
            if fault := fault or axes_fault(self._transforms, frame_id, taken_ns):
                self._axes_faults = {frame_id: fault}
        return Capture(
            index=waiting.index,
            epoch=self.time_jumps,
            frame_id=frame_id,
            color=waiting.message,
            info=info,
            depth=depth,
            depth_info=self._depth_info,
            color_from_depth=color_from_depth,
            camera_motion=camera_motion,
            poses=poses,
            fault=fault,
        )

    def _motion(self, pose: Pose, frame_id: str, stamp_ns: int, *, final: bool) -> Pose | None:
        """Where the camera is at the stamp, seen from `pose`. None if /tf cannot tell."""
        try:
            then = self._transforms.lookup(self._settings.still_frame, frame_id, stamp_ns)
        except TransformError as error:
            if isinstance(error, TransformPendingError) and not final:
                raise
            return None
        return inverted(pose) @ then

    def _extrinsics(self, color_frame: str, depth_frame: str, stamp_ns: int) -> Pose:
        unaligned = f"depth is not aligned to colour (it is in {depth_frame}, not {color_frame})"
        if self._depth_info is None or frame_of(self._depth_info) == color_frame:
            raise PendingError(
                f"{unaligned} and no camera_info of its own has come on "
                f"{self._settings.depth_info_topic}: use aligned depth, "
                "or set depth_camera_info_topic"
            )
        try:
            return self._transforms.lookup(color_frame, depth_frame, stamp_ns)
        except TransformError as error:
            raise type(error)(f"{unaligned} and {error}") from None

    def _decode(self, capture: Capture) -> Frame | None:
        try:
            frame = capture.decoded(self._settings)
        except InputError as error:
            with self._lock:
                self._lose(LostFrame(capture.index, stamp_of(capture.color), str(error)))
            return None
        self.problem = None
        return frame

    def _lose_image(self, image: _Waiting, cause: str) -> None:
        self._lose(LostFrame(image.index, image.stamp_ns, cause))

    def _lose(self, loss: LostFrame) -> None:
        self.lost += 1
        self.problem = loss.cause
        self._losses.append(loss)
