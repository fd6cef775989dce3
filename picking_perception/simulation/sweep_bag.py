"""A sweep as the bag that a miscalibrated robot would record, with no need of ROS."""

from collections.abc import Iterable, Iterator
from heapq import merge
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from picking_perception.core.arrays import Array, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.frame import Frame
from picking_perception.core.geometry import inverted
from picking_perception.simulation.orchard import WORLD_FRAME
from picking_perception.simulation.robot import BASE_FRAME, TOOL_FRAME
from picking_perception.simulation.sweep import START_NS, Miscalibration, Sweep
from picking_perception.sources.bags.bag import ros2_types
from picking_perception.sources.decoding import MILLIMETRE, Message
from picking_perception.sources.settings import SourceSettings
from picking_perception.sources.transforms import quaternion_of

CAMERA_LINK = "camera_link"
LINK_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0.015], [0, -1, 0, 0], [0, 0, 0, 1.0]])
"""What the driver publishes: as on a D435, the colour sensor is beside the root frame."""
_LEAD = 0.5
"""Seconds of /tf before the first image, and after the last."""

_Record: TypeAlias = tuple[int, str, Message]


def write_sweep_bag(
    path: Path,
    sweep: Sweep,
    frames: Iterable[Frame],
    error: Miscalibration,
    *,
    tf_rate: float = 50.0,
) -> Path:
    """Writes a new bag folder, on the default topics. The `frames` are those of `sweep.views`.

    Its /tf leads from odom through base_link to tool0, and from the mount to camera_link.
    """
    store = ros2_types()
    connections: dict[str, Connection] = {}
    images = (record for frame in frames for record in _images(frame, error))
    records = merge(_transforms(sweep, error, tf_rate), images, key=lambda record: record[0])
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        for log_ns, topic, message in records:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, kind, typestore=store)
            bag.write(connections[topic], log_ns, store.serialize_cdr(message, kind))
    return path


def _transforms(sweep: Sweep, error: Miscalibration, rate: float) -> Iterator[_Record]:
    believed = sweep.true_mount @ error.mount_error @ inverted(LINK_FROM_OPTICAL)
    base = sweep.robot.world_from_base
    fixed = [
        (WORLD_FRAME, BASE_FRAME, base),
        (sweep.mount_frame, CAMERA_LINK, believed),
        (CAMERA_LINK, Frame.frame_id, LINK_FROM_OPTICAL),
    ]
    yield START_NS - round(_LEAD * 1e9), "/tf_static", _tf(0, fixed)
    for seconds in np.arange(-_LEAD, sweep.seconds + _LEAD, 1 / rate).tolist():
        stamp_ns, tool = START_NS + round(seconds * 1e9), sweep.world_from_tool(seconds)
        yield stamp_ns, "/tf", _tf(stamp_ns, [(BASE_FRAME, TOOL_FRAME, inverted(base) @ tool)])


def _images(frame: Frame, error: Miscalibration) -> Iterator[_Record]:
    if frame.stamp_ns is None or frame.depth is None or frame.camera is None:
        raise ValueError("a sweep's frames need a stamp, depth and a camera")
    header = _header(frame.stamp_ns - round(error.time_offset * 1e9), frame.frame_id)
    counts = frame.depth.values * (frame.depth.metres_per_unit / MILLIMETRE)
    depth = np.rint(counts / error.depth_correction).clip(0, 2**16 - 1).astype("<u2")
    yield frame.stamp_ns, SourceSettings.camera_info_topic, _camera_info(header, frame.camera)
    yield frame.stamp_ns, SourceSettings.color_topic, _image(header, frame.color, "rgb8")
    yield frame.stamp_ns, SourceSettings.depth_topic, _image(header, depth, "16UC1")


def _new(kind: str, *fields: Any) -> Message:
    return ros2_types().types[kind.replace("/", "/msg/")](*fields)


def _header(stamp_ns: int, frame_id: str) -> Message:
    stamp = _new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
    return _new("std_msgs/Header", stamp, frame_id)


def _tf(stamp_ns: int, links: list[tuple[str, str, Pose]]) -> Message:
    def link(parent: str, child: str, pose: Pose) -> Message:
        shift = _new("geometry_msgs/Vector3", *pose[:3, 3].tolist())
        turn = _new("geometry_msgs/Quaternion", *quaternion_of(pose[:3, :3]))
        transform = _new("geometry_msgs/Transform", shift, turn)
        return _new("geometry_msgs/TransformStamped", _header(stamp_ns, parent), child, transform)

    return _new("tf2_msgs/TFMessage", [link(*each) for each in links])


def _image(header: Message, pixels: Array, encoding: str) -> Message:
    height, width = pixels.shape[:2]
    rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(height, -1)
    fields = height, width, encoding, 0, rows.shape[1], rows.ravel()
    return _new("sensor_msgs/Image", header, *fields)


def _camera_info(header: Message, camera: Camera) -> Message:
    lens = camera.distortion_model, np.array(camera.distortion, float)
    matrices = camera.matrix.ravel(), np.eye(3).ravel(), (camera.matrix @ np.eye(3, 4)).ravel()
    whole = _new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    size = camera.height, camera.width
    return _new("sensor_msgs/CameraInfo", header, *size, *lens, *matrices, 0, 0, whole)
