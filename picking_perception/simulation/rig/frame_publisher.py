"""Publishing Frames as a camera's driver would, for the demo, the tests and the benchmarks."""

from collections.abc import Mapping

import numpy as np
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from picking_perception.core.arrays import Pose
from picking_perception.core.camera import Camera
from picking_perception.core.frame import Frame
from picking_perception.core.geometry import quaternion_of
from picking_perception.ros.messages import image_message, messages
from picking_perception.sources.decoding import Message
from picking_perception.sources.settings import SourceSettings


class FramePublisher:
    """Publishes on the topics that the settings name, by default the node's own defaults."""

    def __init__(
        self, node: Node, settings: SourceSettings | None = None, *, reliable: bool = True
    ) -> None:
        settings, self._node = settings or SourceSettings(), node
        reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(depth=5, reliability=reliability)
        self.publishers = {
            "info": node.create_publisher(CameraInfo, settings.camera_info_topic, qos),
            "depth": node.create_publisher(Image, settings.depth_topic, qos),
            "color": node.create_publisher(Image, settings.color_topic, qos),
            "tf": node.create_publisher(TFMessage, "/tf", 100),
        }

    @property
    def is_heard(self) -> bool:
        return all(publisher.get_subscription_count() for publisher in self.publishers.values())

    def publish(self, frame: Frame) -> int:
        """Publishes the frame and its poses with the time now as their stamp, and returns that."""
        return self.send(frame_messages(frame))

    def send(
        self, parts: Mapping[str, Message], stamp_ns: int | None = None, depth_lag_ns: int = 0
    ) -> int:
        """Stamps and publishes messages from `frame_messages`, which may be sent many times."""
        stamp_ns = self._node.get_clock().now().nanoseconds if stamp_ns is None else stamp_ns
        for name, message in parts.items():
            stamp = messages.header(stamp_ns + depth_lag_ns * (name == "depth"), "").stamp
            for stamped in message.transforms if name == "tf" else [message]:
                stamped.header.stamp = stamp
            self.publishers[name].publish(message)
        return stamp_ns

    def close(self) -> None:
        for publisher in self.publishers.values():
            self._node.destroy_publisher(publisher)


def frame_messages(frame: Frame) -> dict[str, Message]:
    """The frame's `tf`, `info`, `depth` and `color`, as far as it has them, not yet stamped."""
    header, parts = Header(frame_id=frame.frame_id), {}
    if frame.poses:
        parts["tf"] = TFMessage(transforms=_links(frame))
    if frame.camera:
        parts["info"] = _camera_info(frame.camera, header)
    if depth := frame.depth:
        if depth.values.dtype == np.uint16 and depth.metres_per_unit == 0.001:
            parts["depth"] = image_message(depth.values, "16UC1", header)
        else:
            metres = (depth.values * depth.metres_per_unit).astype(np.float32)
            parts["depth"] = image_message(metres, "32FC1", header)
    parts["color"] = image_message(frame.color, "rgb8", header)
    return parts


def link(parent: str, child: str, parent_from_child: Pose) -> TransformStamped:
    x, y, z = parent_from_child[:3, 3].astype(float).tolist()
    turn = dict(zip("xyzw", quaternion_of(parent_from_child[:3, :3]), strict=True))
    transform = Transform(translation=Vector3(x=x, y=y, z=z), rotation=Quaternion(**turn))
    return TransformStamped(
        header=Header(frame_id=parent), child_frame_id=child, transform=transform
    )


def _links(frame: Frame) -> list[TransformStamped]:
    """A tree whose root is the first of the frame's poses."""
    (root, root_from_camera), *others = frame.poses.items()
    return [
        link(root, frame.frame_id, root_from_camera),
        *(link(root, name, root_from_camera @ np.linalg.inv(pose)) for name, pose in others),
    ]


def _camera_info(camera: Camera, header: Header) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model=camera.distortion_model,
        d=[float(term) for term in camera.distortion] or [0.0] * 5,
        k=camera.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )
