"""Cameras from CameraInfo messages and from their YAML form."""

from dataclasses import replace
from pathlib import Path

import yaml

from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.sources.decoding import Message


def is_rectified(image_topic: str) -> bool:
    """By ROS's naming. RealSense's `image_rect_raw` is described by K and D like a raw image."""
    return any("rect" in part.split("_") for part in image_topic.split("/")) and (
        "image_rect_raw" not in image_topic
    )


def camera_from_info(message: Message, *, rectified: bool = False) -> Camera:
    """The camera that a CameraInfo describes, after its region of interest and binning."""
    ros1 = hasattr(message, "K")
    k, d, p = (message.K, message.D, message.P) if ros1 else (message.k, message.d, message.p)
    if rectified and p[0]:
        k, d = [*p[:3], *p[4:7]], ()
    region = message.roi
    camera = Camera(
        width=region.width or message.width,
        height=region.height or message.height,
        fx=float(k[0]),
        fy=float(k[4]),
        cx=float(k[2]) - region.x_offset,
        cy=float(k[5]) - region.y_offset,
        distortion_model=message.distortion_model,
        distortion=tuple(map(float, d)),
        is_cropped=0 < region.width * region.height < message.width * message.height,
    )
    if rectified:
        camera = replace(camera, distortion_model="plumb_bob")
    across, down = max(message.binning_x, 1), max(message.binning_y, 1)
    return camera.resized(camera.width // across, camera.height // down)


def read_camera_file(path: Path) -> Camera:
    """Reads what camera_calibration saves, or a CameraInfo as `ros2 topic echo` prints it."""
    try:
        with path.open("rb") as file:
            document = next(yaml.safe_load_all(file), None)
        fields = {str(key).lower(): value for key, value in dict(document or {}).items()}
        if "k" in fields:
            width, height, k, d = fields["width"], fields["height"], fields["k"], fields.get("d")
        else:
            width, height = fields["image_width"], fields["image_height"]
            k = fields["camera_matrix"]["data"]
            d = fields.get("distortion_coefficients", {}).get("data")
        fx, _, cx, _, fy, cy, _, _, _ = map(float, k)
        return Camera(
            width=int(width),
            height=int(height),
            fx=fx,
            fy=fy,
            cx=cx,
            cy=cy,
            distortion_model=fields.get("distortion_model", "plumb_bob"),
            distortion=tuple(map(float, d or ())),
        )
    except KeyError as error:
        raise InputError(f"{path} is no ROS camera calibration: it lacks {error}") from None
    except (yaml.YAMLError, TypeError, ValueError, AttributeError, InputError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is no usable ROS camera calibration: {cause}") from None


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
