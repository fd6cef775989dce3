"""Cameras from CameraInfo, whether it came as a message or from a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.sources.decoding import Message, frame_of

_MOST_SKEW = 1.0
"""Pixels by which leaving out the skew may move the image's top and bottom rows."""
_LEAST_BASELINE = 0.001
"""Metres."""


class Region(NamedTuple):
    x_offset: int = 0
    y_offset: int = 0
    width: int = 0
    height: int = 0
    do_rectify: bool = False


@dataclass(frozen=True, kw_only=True)
class CameraInfo:
    """The fields of sensor_msgs/CameraInfo that say where a pixel looks."""

    width: int
    height: int
    k: Sequence[float]
    d: tuple[float, ...]
    p: Sequence[float]
    distortion_model: str
    binning: tuple[int, int]
    region: Region

    def camera(self, *, rectified: bool) -> Camera:
        """The camera after its region of interest and binning."""
        region = self.region
        is_cropped = 0 < region.width * region.height < self.width * self.height
        if rectified and is_cropped and region.do_rectify and any(self.d):
            raise InputError(
                "the camera_info has roi.do_rectify, so the rectified image's place on the sensor "
                "is unknown: use the raw image"
            )
        uses_p = rectified and any(self.p[:1])
        fx, skew, cx, _, fy, cy = map(float, [*self.p[:3], *self.p[4:7]] if uses_p else self.k[:6])
        camera = Camera(
            width=region.width or self.width,
            height=region.height or self.height,
            fx=fx,
            fy=fy,
            cx=cx - region.x_offset,
            cy=cy - region.y_offset,
            distortion_model="plumb_bob" if rectified else self.distortion_model,
            distortion=() if rectified else self.d,
            is_cropped=is_cropped,
        )
        if abs(skew) * camera.height / 2 / fy > _MOST_SKEW:
            raise InputError(f"the camera matrix has a skew of {skew:g}: calibrate without skew")
        across, down = (max(factor, 1) for factor in self.binning)
        return camera.resized(camera.width // across, camera.height // down)


def is_rectified(image_topic: str) -> bool:
    """By ROS's naming. RealSense's `image_rect_raw` is described by K and D like a raw image."""
    return any("rect" in part.split("_") for part in image_topic.split("/")) and (
        "image_rect_raw" not in image_topic
    )


def camera_from_info(message: Message, *, rectified: bool = False) -> Camera:
    ros1 = hasattr(message, "K")
    k, d, p = (message.K, message.D, message.P) if ros1 else (message.k, message.d, message.p)
    # By ROS's convention a pair's second camera is stamped in the first one's frame, and P holds
    # the way between them. Drivers that give it a frame of its own call that "right".
    is_second = rectified and p[0] and max(abs(p[3]), abs(p[7])) > _LEAST_BASELINE * abs(p[0])
    if is_second and "right" not in frame_of(message):
        raise InputError(
            "the camera_info's P has a baseline (Tx or Ty), so the image is a stereo pair's "
            f"second and was not taken from {frame_of(message)!r}: use the first (left) camera"
        )
    return CameraInfo(
        width=message.width,
        height=message.height,
        k=k,
        d=tuple(map(float, d)),
        p=p,
        distortion_model=message.distortion_model,
        binning=(message.binning_x, message.binning_y),
        region=Region(*(getattr(message.roi, name) for name in Region._fields)),
    ).camera(rectified=rectified)


def fitted(camera: Camera, width: int, height: int, name: str) -> Camera:
    """The camera for an image that may have been scaled, but not cropped, since calibration."""
    if not same_shape((camera.width, camera.height), (width, height)):
        raise InputError(
            f"{name} is {width}x{height} but its camera_info is for "
            f"{camera.width}x{camera.height}: use the calibration of this resolution"
        )
    return camera.resized(width, height)


def same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether two image sizes differ only in scale, to within a pixel of the smaller."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)
