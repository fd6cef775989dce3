"""The shared builder of messages, with rclpy's classes."""

from array import array
from types import SimpleNamespace

import builtin_interfaces.msg
import geometry_msgs.msg
import numpy as np
import std_msgs.msg
import vision_msgs.msg
from sensor_msgs.msg import Image, PointCloud2, PointField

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


def cloud_message(points: Array, header: std_msgs.msg.Header) -> PointCloud2:
    values = points.astype(np.dtype("<f4"))
    return PointCloud2(
        header=header,
        height=1,
        width=len(values),
        fields=[
            PointField(name=axis, offset=n * values.itemsize, datatype=PointField.FLOAT32, count=1)
            for n, axis in enumerate("xyz")
        ],
        point_step=3 * values.itemsize,
        row_step=values.nbytes,
        data=array("B", values.tobytes()),
        is_dense=True,
    )
