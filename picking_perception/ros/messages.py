"""The shared builder of messages, with rclpy's classes."""

from array import array
from types import SimpleNamespace

import builtin_interfaces.msg
import geometry_msgs.msg
import std_msgs.msg
import vision_msgs.msg
from sensor_msgs.msg import Image

from picking_perception.core.arrays import Array
from picking_perception.reporting.messages import Messages

_PACKAGES = (builtin_interfaces.msg, std_msgs.msg, geometry_msgs.msg, vision_msgs.msg)
# Two packages have a Pose2D, and the later is the one meant.
messages = Messages(
    SimpleNamespace(**{name: kind for package in _PACKAGES for name, kind in vars(package).items()})
)


def image_message(pixels: Array, encoding: str, header: std_msgs.msg.Header) -> Image:
    height, width = pixels.shape[:2]
    data = array("B", pixels.tobytes())  # any other type takes a slow path that checks each byte
    step = len(data) // height
    return Image(header=header, height=height, width=width, encoding=encoding, step=step, data=data)
