"""Image messages as arrays. Messages of rclpy and of the rosbags library are both understood."""

import math
import struct
from typing import Any, TypeAlias

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Image
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth
from picking_perception.sources.images import (
    COLOURISED,
    check_size,
    unpack_depth_image,
    unpack_image,
)
from picking_perception.sources.rvl import unpack_rvl

Message: TypeAlias = Any

# OpenCV names a Bayer pattern by its second row, ROS by its first.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{pattern}": (1, conversion) for pattern, conversion in _BAYER.items()},
}
COLOR_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{f"{name}8": ("u1", *layout) for name, layout in _LAYOUTS.items()},
    **{f"{name}16": ("u2", *layout) for name, layout in _LAYOUTS.items()},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    "nv12": ("u1", 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2RGB_NV21),
}
"""For each encoding: the type of a sample, the channels, and OpenCV's conversion to RGB."""
DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
"""For each encoding, the type of a sample. Floats are metres (REP 118)."""
MILLIMETRE = 0.001
_OTHER_CODECS = ("h264", "h265", "hevc", "av1", "vp8", "vp9", "theora", "zstd", "ffmpeg")
REPUBLISH = "record the raw or compressed topic, or convert it with image_transport's republish"


def stamp_of(message: Message) -> int:
    stamp = message.header.stamp
    return int(stamp.sec) * 1_000_000_000 + int(stamp.nanosec)


def frame_of(message: Message) -> str:
    """The message's coordinate frame, without the leading slash of ROS 1."""
    return str(message.header.frame_id).lstrip("/")


def encoding_of(message: Message) -> str:
    """The pixels' encoding, before any compression."""
    return str(message.format.split(";")[0] if hasattr(message, "format") else message.encoding)


def decode_color(message: Message) -> Image:
    """An Image or CompressedImage in RGB. Unpadded rgb8 is a view of the message, not a copy."""
    if hasattr(message, "format"):
        return _decompress_color(message)
    if message.encoding not in COLOR_ENCODINGS:
        raise InputError(
            f"colour in the encoding {message.encoding!r} is not understood: "
            "check color_topic, or have the camera send rgb8, bgr8, mono8, YUV or Bayer"
        )
    sample, channels, conversion = COLOR_ENCODINGS[message.encoding]
    has_chroma_plane = message.encoding in ("nv12", "nv21")
    rows = message.height * 3 // 2 if has_chroma_plane else message.height
    return _to_rgb(_pixels(message, sample, channels, rows), conversion)


def decode_depth(message: Message, depth_unit: float = 0.0) -> Depth:
    """An Image or CompressedImage as depth, still on the grid of the sensor that sent it."""
    stated = getattr(message, "metres_per_unit", 0.0)  # From a camera's SDK.
    unit = agreed_unit(depth_unit, stated, "the camera") or MILLIMETRE
    if hasattr(message, "format"):
        return _decompress_depth(message, unit)
    if message.encoding not in DEPTH_ENCODINGS:
        is_picture = message.encoding in (*COLOR_ENCODINGS, "8UC1", "8UC3")
        raise InputError(
            f"depth in the encoding {message.encoding!r} "
            f"{COLOURISED if is_picture else 'is not understood'}; "
            "depth_topic must be 16UC1 (millimetres) or 32FC1 (metres)"
        )
    sample = DEPTH_ENCODINGS[message.encoding]
    values = _pixels(message, sample, 1, message.height)[..., 0]
    return Depth(values, 1.0 if values.dtype.kind == "f" else unit)


def corrected(depth: Depth, depth_correction: float) -> Depth:
    """Call it before registration, which would otherwise shift pixels by the wrong parallax."""
    return Depth(depth.values, depth.metres_per_unit * depth_correction)


def agreed_unit(setting: float, stated: float, source: object) -> float:
    """Metres for each count, by `depth_unit` or by the source. Either is 0 where it is silent."""
    if setting and stated and not math.isclose(setting, stated, rel_tol=1e-3):
        raise InputError(
            f"depth_unit is {setting:g} m, but {source} states {stated:g} m: leave depth_unit at 0"
        )
    return stated or setting


def _pixels(message: Message, sample: str, channels: int, rows: int) -> Array:
    name = f"the {message.encoding} image"
    check_size(message.width, message.height, name)
    stored = np.dtype((">" if message.is_bigendian else "<") + sample)
    data = np.frombuffer(message.data, np.uint8)
    row_bytes = message.width * channels * stored.itemsize
    if message.step < row_bytes or len(data) != message.step * rows:
        raise InputError(
            f"{name} is damaged: {message.width}x{message.height} pixels in rows of "
            f"{message.step} bytes do not fit its {len(data)} bytes"
        )
    unpadded = np.ascontiguousarray(data.reshape(rows, message.step)[:, :row_bytes])
    pixels = np.require(unpadded.view(stored), sample, ["ALIGNED"])
    return pixels.reshape(rows, message.width, channels)


def _to_rgb(pixels: Array, conversion: int | None) -> Image:
    try:
        color = pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error:
        raise InputError("the image is damaged: its size does not suit its encoding") from None
    return color if color.dtype == np.uint8 else cv2.convertScaleAbs(color, alpha=255 / 65535)


def _check_codec(message: Message) -> None:
    if any(codec in message.format.lower() for codec in _OTHER_CODECS):
        raise InputError(f"images compressed as {message.format!r} are not read: {REPUBLISH}")


def _decompress_color(message: Message) -> Image:
    _check_codec(message)
    color = unpack_image(memoryview(message.data))
    encoding = encoding_of(message)
    if encoding.startswith("bayer_") and "bgr" not in message.format:
        return _to_rgb(color[..., 0], _BAYER.get(encoding[6:10], cv2.COLOR_GRAY2RGB))
    # The format names the order of the channels that OpenCV's encoder was given, as if BGR.
    return _to_rgb(color, cv2.COLOR_BGR2RGB if "compressed rgb" in message.format else None)


def _decompress_depth(message: Message, unit: float) -> Depth:
    _check_codec(message)
    data = memoryview(message.data)
    if "compressedDepth" not in message.format:
        return Depth(unpack_depth_image(data), unit)
    header = struct.Struct("<iff")
    unpack = unpack_rvl if message.format.endswith("rvl") else unpack_depth_image
    values = unpack(data[header.size :])
    if encoding_of(message) != "32FC1":
        return Depth(values, unit)
    _, scale, offset = header.unpack_from(data)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Depth(np.where(values > 0, scale / (values.astype(np.float32) - offset), 0), 1.0)
