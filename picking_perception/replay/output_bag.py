"""The node's messages in an MCAP bag, written with no need of ROS."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from rosbags.interfaces import Connection, Nodetype
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from picking_perception.core.files import whole_file
from picking_perception.core.frame import Frame
from picking_perception.core.geometry import quaternion_of
from picking_perception.core.reasons import Status
from picking_perception.core.targets import Targets
from picking_perception.reporting.annotate import annotate_targets
from picking_perception.reporting.messages import Messages
from picking_perception.settings import NODE_NAME
from picking_perception.sources.decoding import Message

_HEADER = "std_msgs/Header header"
_VISION_MSGS = {
    "Point2D": "float64 x; float64 y",
    "Pose2D": "Point2D position; float64 theta",
    "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "ObjectHypothesis": "string class_id; float64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis; "
    "geometry_msgs/PoseWithCovariance pose",
    **{
        f"Detection{n}D": f"{_HEADER}; ObjectHypothesisWithPose[] results; BoundingBox{n}D bbox; "
        "string id"
        for n in (2, 3)
    },
    **{f"Detection{n}DArray": f"{_HEADER}; Detection{n}D[] detections" for n in (2, 3)},
}
_PACKAGES = ("builtin_interfaces", "std_msgs", "geometry_msgs", "sensor_msgs", "tf2_msgs")


class OutputBag:
    def __init__(self, writer: Writer) -> None:
        self._writer, self._store = writer, get_typestore(Stores.ROS2_JAZZY)
        for name, fields in _VISION_MSGS.items():
            definition = fields.replace("; ", "\n")
            self._store.register(get_types_from_msg(definition, f"vision_msgs/msg/{name}"))
        self._new = SimpleNamespace(
            **{
                kind.rpartition("/")[2]: partial(_build, self._store, kind)
                for package in (*_PACKAGES, "vision_msgs")  # The later Pose2D is the one meant.
                for kind in self._store.types
                if kind.startswith(f"{package}/")
            }
        )
        self._messages = Messages(self._new)
        self._connections: dict[str, Connection] = {}

    def add(self, frame: Frame, targets: Targets) -> None:
        """Stills are logged a second apart."""
        log_ns = frame.index * 10**9 if frame.stamp_ns is None else frame.stamp_ns
        messages = {
            f"/{NODE_NAME}/targets": self._messages.pose_array(targets, Status.PICKABLE),
            f"/{NODE_NAME}/fruit": self._messages.fruit_array(targets),
            f"/{NODE_NAME}/detections": self._messages.detection_array(targets, frame.frame_id),
            f"/{NODE_NAME}/annotated/compressed": self._picture(frame, targets),
        }
        if targets.frame_id != frame.frame_id:
            messages["/tf"] = self._camera_pose(frame, targets.frame_id)
        for topic, message in messages.items():
            kind = message.__msgtype__
            if topic not in self._connections:
                connection = self._writer.add_connection(topic, kind, typestore=self._store)
                self._connections[topic] = connection
            data = self._store.serialize_cdr(message, kind)
            self._writer.write(self._connections[topic], max(log_ns, 0), data)

    def _picture(self, frame: Frame, targets: Targets) -> Message:
        picture = cv2.cvtColor(annotate_targets(frame, targets), cv2.COLOR_RGB2BGR)
        return self._new.CompressedImage(
            header=self._messages.header(frame.stamp_ns, frame.frame_id),
            format="jpeg",
            data=cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].ravel(),
        )

    def _camera_pose(self, frame: Frame, parent: str) -> Message:
        new, pose = self._new, frame.poses[parent]
        transform = new.Transform(
            translation=new.Vector3(**dict(zip("xyz", pose[:3, 3], strict=True))),
            rotation=new.Quaternion(**dict(zip("xyzw", quaternion_of(pose[:3, :3]), strict=True))),
        )
        header = self._messages.header(frame.stamp_ns, parent)
        link = new.TransformStamped(
            header=header, child_frame_id=frame.frame_id, transform=transform
        )
        return new.TFMessage(transforms=[link])


@contextmanager
def output_bag(path: Path) -> Iterator[OutputBag]:
    """A bag folder, or a single file where the name ends in `.mcap`. Whole or absent."""
    with whole_file(path) as partial_path:
        is_single = path.suffix == ".mcap"
        folder = partial_path.with_suffix(".folder") if is_single else partial_path
        with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            yield OutputBag(writer)
        if is_single:
            next(folder.glob("*.mcap")).rename(partial_path)


def _build(store: Typestore, kind: str, **fields: Any) -> Message:
    """A message whose other fields take their defaults, as rclpy's do."""
    if kind == "geometry_msgs/msg/Quaternion":
        fields.setdefault("w", 1.0)
    for name, (node, detail) in store.fielddefs[kind][1]:
        if name not in fields:
            fields[name] = _default(store, node, detail)
    return store.types[kind](**fields)


def _default(store: Typestore, node: Nodetype, detail: Any) -> Any:
    if node is Nodetype.NAME:
        return _build(store, detail)
    if node is Nodetype.ARRAY:
        return np.zeros(detail[1])
    if node is Nodetype.SEQUENCE:
        return []
    return "" if detail[0] == "string" else 0
