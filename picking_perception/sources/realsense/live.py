"""A RealSense opened directly, which keeps its images out of DDS."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from picking_perception.core.errors import InputError, SettingsError
from picking_perception.sources.assembler import FrameAssembler
from picking_perception.sources.realsense.sdk import (
    Feed,
    Stream,
    load_sdk,
    usb_context,
    video_streams,
)
from picking_perception.sources.settings import SourceSettings

_SILENCE = 3.0
"""Seconds without one of the streams after which the camera is opened afresh."""
_RETRY = 0.5


class RealSenseCamera:
    """Feeds an assembler from a thread of its own, until closed, and reconnects by itself.

    `on_image` is called on that thread after each image: take frames from the assembler then, just
    as after a ROS message. Stamps are on the system's clock.
    """

    def __init__(
        self,
        settings: SourceSettings,
        assembler: FrameAssembler,
        on_image: Callable[[], None],
        context: Any = None,
    ) -> None:
        profile = re.fullmatch(r"(\d+)[x,](\d+)[x,](\d+)", settings.realsense_profile)
        if not profile:
            raise SettingsError(
                f"realsense_profile must be like 848x480x30, not {settings.realsense_profile!r}"
            )
        self.problem: str | None = "the RealSense is being opened"
        """Why no images come, with the cure. None while they do."""
        self._profile = tuple(map(int, profile.groups()))
        # realsense-ros wants an underscore before a serial, to keep it from being a number.
        self._serial = settings.realsense_serial.lstrip("_")
        self._frame_id, self._assembler = settings.realsense_frame, assembler
        self._on_image = on_image
        self._sdk, self._context = load_sdk(), context
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="realsense", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._context = self._context or usb_context()
                self._stream(self._find_device())
            except InputError as error:
                self.problem = str(error)
            except RuntimeError as error:
                self.problem = (
                    f"the RealSense cannot be read ({error}): check its cable and udev rules, "
                    "and that no other program has it open"
                )
            self._closing.wait(_RETRY)

    def _find_device(self) -> Any:
        serial_number = self._sdk.camera_info.serial_number
        devices = {
            device.get_info(serial_number): device
            for device in self._context.query_devices()
            if device.supports(serial_number)
        }
        if not self._serial and len(devices) == 1:
            # Another camera, with another mounting, must never stand in for this one later.
            (self._serial,) = devices
        if self._serial in devices:
            return devices[self._serial]
        if not devices:
            raise InputError("no RealSense is plugged in: check its USB 3 cable and udev rules")
        raise InputError(
            f"realsense_serial is {self._serial or 'empty'}, and the cameras plugged in are "
            f"{', '.join(sorted(devices))}: set it to one of them"
        )

    def _choose(self, streams: list[Stream], kind: str, pixel_format: str) -> Stream:
        offered = {
            (stream.profile.width(), stream.profile.height(), stream.profile.fps()): stream
            for stream in streams
            if stream.profile.format().name == pixel_format
        }
        if self._profile in offered:
            return offered[self._profile]
        width, _, rate = self._profile
        at_rate = [profile for profile in offered if profile[2] == rate]
        if kind == "depth" and at_rate:  # Depth is registered, so its size is free.
            return offered[min(at_rate, key=lambda profile: abs(profile[0] - width))]
        listed = ", ".join("x".join(map(str, profile)) for profile in sorted(offered)) or "none"
        raise InputError(
            f"the RealSense has no {kind} stream for realsense_profile "
            f"{'x'.join(map(str, self._profile))} (USB 2 offers fewer); it has {listed}"
        )

    def _stream(self, device: Any) -> None:
        colors, depths = video_streams(device)
        color, depth = self._choose(colors, "color", "rgb8"), self._choose(depths, "depth", "z16")
        feed = Feed(color, depth, self._assembler, self._frame_id)
        frames, clock = self._sdk.frame_queue(4), _HostClock()
        heard = dict.fromkeys(("color", "depth"), time.monotonic())
        with feed.streaming(frames):
            while not self._closing.is_set():
                has_come, frame = frames.try_wait_for_frame(100)
                if has_come:
                    heard[frame.get_profile().stream_type().name] = time.monotonic()
                    self.problem = None
                    feed.add(feed.message(frame, clock.stamp_of(frame)))
                    self._on_image()
                if time.monotonic() - min(heard.values()) > _SILENCE:
                    raise InputError("the RealSense has stopped sending: check its USB 3 cable")


class _HostClock:
    """Puts the camera's own clock on the system's, where the SDK has not done so."""

    def __init__(self) -> None:
        self._offsets_ns: deque[int] = deque(maxlen=300)

    def stamp_of(self, frame: Any) -> int:
        stamp_ns: int = round(frame.get_timestamp() * 1e6)
        if frame.get_frame_timestamp_domain().name != "hardware_clock":
            return stamp_ns
        offset_ns = time.time_ns() - stamp_ns
        if self._offsets_ns and abs(offset_ns - self._offsets_ns[-1]) > 1e9:  # Its clock wrapped.
            self._offsets_ns.clear()
        self._offsets_ns.append(offset_ns)
        return stamp_ns + min(self._offsets_ns)  # The image that came quickest tells it best.
