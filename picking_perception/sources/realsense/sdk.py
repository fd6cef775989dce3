"""The SDK's streams as the messages that a ROS driver would send, so that one path serves both."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from picking_perception.core.errors import InputError
from picking_perception.core.geometry import quaternion_of
from picking_perception.sources.assembler import FrameAssembler
from picking_perception.sources.calibration import Region
from picking_perception.sources.decoding import Message

_ENCODINGS = {"z16": "16UC1", "y8": "mono8"}  # Other formats have the same names as in ROS.


def load_sdk() -> Any:
    try:
        import pyrealsense2
    except ImportError as error:
        raise InputError(
            f"the RealSense SDK cannot be loaded ({error}): install picking_perception with its "
            "[realsense] extra, and libusb-1.0-0"
        ) from None
    return pyrealsense2


def usb_context() -> Any:
    """A context that does not search the network for cameras."""
    return load_sdk().context('{"dds": false}')


@dataclass(frozen=True)
class Stream:
    sensor: Any
    profile: Any


def video_streams(device: Any) -> tuple[list[Stream], list[Stream]]:
    """All ways in which the device offers colour, and depth."""
    streams = [
        Stream(sensor, profile.as_video_stream_profile())
        for sensor in device.query_sensors()
        for profile in sensor.get_stream_profiles()
        if profile.is_video_stream_profile()
    ]
    colors, depths = (
        [stream for stream in streams if stream.profile.stream_type().name == kind]
        for kind in ("color", "depth")
    )
    return colors, depths


class Feed:
    """Passes one colour and one depth stream, with their calibration, to an assembler."""

    def __init__(
        self, color: Stream, depth: Stream, assembler: FrameAssembler, frame_id: str
    ) -> None:
        self._color, self._depth, self._assembler = color, depth, assembler
        self._color_frame, self._depth_frame = frame_id, f"{frame_id}_depth_sensor"
        self._metres_per_unit = depth.sensor.get_option(load_sdk().option.depth_units)
        assembler.add_camera_info(_camera_info(color.profile, self._color_frame))
        assembler.add_depth_camera_info(_camera_info(depth.profile, self._depth_frame))
        extrinsics = depth.profile.get_extrinsics_to(color.profile)
        rotation = np.reshape(extrinsics.rotation, (3, 3), order="F")
        link = SimpleNamespace(
            header=_header(self._color_frame, 0),
            child_frame_id=self._depth_frame,
            transform=SimpleNamespace(
                translation=_named("xyz", extrinsics.translation),
                rotation=_named("xyzw", quaternion_of(rotation)),
            ),
        )
        assembler.add_transforms(SimpleNamespace(transforms=[link]), static=True)

    @contextmanager
    def streaming(self, receiver: Callable[[Any], None]) -> Iterator[None]:
        """Runs both streams into a callback or an SDK frame queue."""
        color, depth = self._color, self._depth
        shares_sensor = color.sensor is depth.sensor  # As on the D405.
        groups = [[depth, color]] if shares_sensor else [[depth], [color]]
        with ExitStack() as running:
            for group in groups:
                group[0].sensor.open([stream.profile for stream in group])
                running.callback(_quietly, group[0].sensor.close)
            for group in groups:
                group[0].sensor.start(receiver)
                running.callback(_quietly, group[0].sensor.stop)
            yield

    def message(self, frame: Any, stamp_ns: int) -> Message:
        """A copy of the frame: the SDK has only a few buffers to lend."""
        video, name = frame.as_video_frame(), frame.get_profile().format().name
        is_depth = frame.get_profile().stream_type().name == "depth"
        return SimpleNamespace(
            header=_header(self._depth_frame if is_depth else self._color_frame, stamp_ns),
            width=video.get_width(),
            height=video.get_height(),
            step=video.get_stride_in_bytes(),
            encoding=_ENCODINGS.get(name, name),
            is_bigendian=False,
            data=np.asanyarray(frame.get_data()).tobytes(),
            metres_per_unit=self._metres_per_unit,
        )

    def add(self, message: Message) -> None:
        is_depth = message.header.frame_id == self._depth_frame
        (self._assembler.add_depth if is_depth else self._assembler.add_color)(message)


def _quietly(end: Callable[[], None]) -> None:
    """A sensor that was unplugged, or played to its end, refuses to be stopped."""
    with suppress(RuntimeError):
        end()


def _named(axes: str, values: Any) -> SimpleNamespace:
    return SimpleNamespace(**dict(zip(axes, values, strict=True)))


def _header(frame_id: str, stamp_ns: int) -> SimpleNamespace:
    sec, nanosec = divmod(stamp_ns, 10**9)
    return SimpleNamespace(frame_id=frame_id, stamp=SimpleNamespace(sec=sec, nanosec=nanosec))


def _camera_info(profile: Any, frame_id: str) -> Message:
    lens = profile.get_intrinsics()
    # The SDK projects with all three Brown-Conrady models as plumb_bob does, to second order.
    model = "plumb_bob" if lens.model.name.endswith("brown_conrady") else lens.model.name
    return SimpleNamespace(
        header=_header(frame_id, 0),
        width=lens.width,
        height=lens.height,
        k=(lens.fx, 0, lens.ppx, 0, lens.fy, lens.ppy, 0, 0, 1),
        d=() if model == "none" else lens.coeffs,
        p=(0,) * 12,
        distortion_model="equidistant" if model == "kannala_brandt4" else model,
        roi=Region(),
        binning_x=0,
        binning_y=0,
    )
