"""Frames as the bag that a robot would record, on the default topics, with no need of ROS."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from picking_perception.core.arrays import Array, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.frame import Frame
from picking_perception.core.geometry import quaternion_of
from picking_perception.sources.bags.bag import ros2_types
from picking_perception.sources.decoding import MILLIMETRE, Message
from picking_perception.sources.settings import SourceSettings

Record: TypeAlias = tuple[int, str, Message]
"""When a message was recorded, and on which topic."""


def write_bag(path: Path, records: Iterable[Record]) -> Path:
    """Writes a new bag folder."""
    store = ros2_types()
    connections: dict[str, Connection] = {}
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        for log_ns, topic, message in records:
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, kind, typestore=store)
            bag.write(connections[topic], log_ns, store.serialize_cdr(message, kind))
    return path


def frame_records(frame: Frame, parent: str) -> Iterator[Record]:
    """The frame's pose in `parent`, on /tf, and then its images."""
    stamp_ns = frame.stamp_ns or 0
    yield stamp_ns, "/tf", tf_message(stamp_ns, [(parent, frame.frame_id, frame.poses[parent])])
    yield from image_records(frame)


def image_records(frame: Frame, *, early_ns: int = 0, depth_scale: float = 1) -> Iterator[Record]:
    """The options are faults of the camera: stamps that are too early, and a wrong depth."""
    if frame.stamp_ns is None or frame.depth is None or frame.camera is None:
        raise ValueError("a bag's frames need a stamp, depth and a camera")
    header = _header(frame.stamp_ns - early_ns, frame.frame_id)
    counts = frame.depth.values * (frame.depth.metres_per_unit / MILLIMETRE)
    depth = np.rint(counts * depth_scale).clip(0, 2**16 - 1).astype("<u2")
    yield frame.stamp_ns, SourceSettings.camera_info_topic, _camera_info(header, frame.camera)
    yield frame.stamp_ns, SourceSettings.color_topic, _image(header, frame.color, "rgb8")
    yield frame.stamp_ns, SourceSettings.depth_topic, _image(header, depth, "16UC1")


def _new(kind: str, *fields: Any) -> Message:
    return ros2_types().types[kind.replace("/", "/msg/")](*fields)


def _header(stamp_ns: int, frame_id: str) -> Message:
    stamp = _new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9))
    return _new("std_msgs/Header", stamp, frame_id)


def tf_message(stamp_ns: int, links: list[tuple[str, str, Pose]]) -> Message:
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
