"""Frames from a stream of ROS messages, for the node and for `replay` alike."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from picking_perception.arrays import Pose
from picking_perception.errors import InputError, PickingError, TransformError
from picking_perception.frame import Frame, LostFrame
from picking_perception.settings import Settings
from picking_perception.sources.capture import Capture
from picking_perception.sources.decoding import Message, frame_of, stamp_of
from picking_perception.sources.health import ImageWatch
from picking_perception.sources.pairing import DepthHistory, PendingError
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
    epoch: int
    arrived: float


class FrameAssembler:
    """Pairs colour with depth, calibration and transforms. Any thread may call any method.

    Adding a message is cheap: only the frames that are taken get decoded. Take them with
    `newest_frame` live, or with `frames` from a recording.
    """

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.monotonic) -> None:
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
        self._settings = settings
        self._clock = clock
        self._lock = threading.Lock()
        self._waiting: deque[_Waiting] = deque()
        self._losses: deque[LostFrame] = deque(maxlen=2 * MAX_WAITING)
        self._last_color: tuple[int, float] | None = None
        self._depths = DepthHistory[Message](settings.max_stamp_difference, MAX_WAITING)
        self._info: Message = None
        self._depth_info: Message = None
        self._transforms = TransformBuffer()
        self._watch = ImageWatch()

    def add_color(self, message: Message) -> None:
        stamp_ns, now = stamp_of(message), self._clock()
        with self._lock:
            index, self.received = self.received, self.received + 1
            if self._last_color:
                step_ns, elapsed = stamp_ns - self._last_color[0], now - self._last_color[1]
                if -REWIND_NS <= step_ns <= 0:
                    cause = "the colour stamps do not advance: the driver must stamp each image"
                    self._lose(LostFrame(index, stamp_ns, cause))
                    return
                if step_ns < 0 or step_ns / 1e9 - elapsed > _LEAP:
                    self._jump_to(stamp_ns)
            self._last_color = stamp_ns, now
            self._waiting.append(_Waiting(message, index, stamp_ns, self.time_jumps, now))
            if len(self._waiting) > MAX_WAITING + 1:
                self._waiting.popleft()
                self.dropped += 1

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

    def add_transforms(self, message: Message, static: bool) -> None:
        """Takes in a TFMessage."""
        with self._lock:
            for transform in message.transforms:
                self._transforms.add(transform, static=static)

    @property
    def is_waiting(self) -> bool:
        """Whether a colour image is held, so that `newest_frame` is worth calling."""
        return bool(self._waiting)

    def newest_frame(self) -> Frame | None:
        """The newest complete frame not yet given, if any. Older ones are dropped.

        Call it after each message, and now and then besides, so that overdue images are given up.
        """
        with self._lock:
            overdue = self._clock() - self._settings.max_wait
            capture = None
            for waiting in reversed(list(self._waiting)):
                if capture:
                    self._waiting.remove(waiting)
                    self.dropped += 1
                else:
                    capture = self._settle(waiting, final=waiting.arrived < overdue)
        return self._decode(capture) if capture else None

    def frames(self, *, final: bool = False) -> Iterator[Frame | LostFrame]:
        """Each settled colour image in turn. `final` says that no more messages will come."""
        while True:
            with self._lock:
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

    def _jump_to(self, stamp_ns: int) -> None:
        self.time_jumps += 1
        for waiting in self._waiting:
            self._lose(LostFrame(waiting.index, waiting.stamp_ns, "time jumped while it waited"))
        self._waiting.clear()
        self._depths.rewind(stamp_ns)
        self._transforms.rewind(stamp_ns)

    def _settle(self, waiting: _Waiting, *, final: bool) -> Capture | None:
        """Takes the image off the list if it is complete, or never will be."""
        capture = None
        try:
            capture = self._gather(waiting, final=final)
            self._depths.forget_before(waiting.stamp_ns)
        except PickingError as error:
            if isinstance(error, PendingError | TransformPendingError) and not final:
                return None
            self._lose(LostFrame(waiting.index, waiting.stamp_ns, str(error)))
        self._waiting.remove(waiting)
        return capture

    def _gather(self, waiting: _Waiting, *, final: bool) -> Capture:
        settings, info, depth = self._settings, self._info, None
        frame_id = frame_of(waiting.message) or (frame_of(info) if info else "")
        poses: dict[str, Pose] = {}
        color_from_depth = None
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
                color_from_depth = self._extrinsics(frame_id, depth_frame, waiting.stamp_ns)
            for name in settings.needed_frames:
                poses[name] = self._transforms.lookup(name, frame_id, waiting.stamp_ns)
        return Capture(
            index=waiting.index,
            epoch=waiting.epoch,
            frame_id=frame_id,
            color=waiting.message,
            info=info,
            depth=depth,
            depth_info=self._depth_info,
            color_from_depth=color_from_depth,
            poses=poses,
        )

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
            frame = self._watch.checked(capture.decoded(self._settings))
        except InputError as error:
            with self._lock:
                self._lose(LostFrame(capture.index, stamp_of(capture.color), str(error)))
            return None
        self.problem = None
        return frame

    def _lose(self, loss: LostFrame) -> None:
        self.lost += 1
        self.problem = loss.cause
        self._losses.append(loss)
