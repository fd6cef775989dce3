"""Frames from a camera's topics."""

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from picking_perception.core.errors import SettingsError
from picking_perception.core.frame import Frame
from picking_perception.ros.inputs.source import LULL, Sinks, Source, drain
from picking_perception.ros.inputs.subscription import PolledSubscription, wait_for_any
from picking_perception.ros.transport import LOSS_CURE
from picking_perception.settings import Settings
from picking_perception.sources.settings import is_compressed

_OVERDUE_CHECK = 0.05
_IMAGE_DEPTH = 5


class TopicSource(Source):
    def __init__(self, node: Node, settings: Settings) -> None:
        remapped = {
            name: _resolved(node, name, topic)
            for name in (
                "color_topic",
                "depth_topic",
                "camera_info_topic",
                "depth_camera_info_topic",
            )
            if (topic := getattr(settings, name))
        }
        super().__init__(node, settings.updated(remapped))
        self._given = settings
        self._images: Sinks = {}
        self._calibration: list[PolledSubscription] = []
        if settings.depth_topic:
            color_info, depth_info = (
                PolledSubscription(node, topic, [CameraInfo], depth=1, latched=None)
                for topic in (settings.camera_info_topic, self._settings.depth_info_topic)
            )
            self._context[color_info] = self.assembler.add_camera_info
            self._context[depth_info] = self.assembler.add_depth_camera_info
            self._calibration = [color_info]

    def open(self) -> None:
        sinks = {
            self._given.depth_topic: self.assembler.add_depth,
            self._given.color_topic: self.assembler.add_color,
        }
        self._images = {
            self._image_subscription(topic): sink for topic, sink in sinks.items() if topic
        }

    def next_frame(self) -> Frame | None:
        everything = [*self._context, *self._images]  # colour is last
        self._prepare(everything)
        if self.assembler.is_waiting:
            wait_for_any(self._node, everything, seconds=_OVERDUE_CHECK)
        elif not wait_for_any(self._node, everything[-1:], seconds=LULL):
            return None
        drain(self._context | self._images)
        return self._newest_frame()

    def close(self) -> None:
        images, self._images = self._images, {}
        for subscription in images:
            subscription.close()

    def problem(self) -> str | None:
        # Depth is read only while colour comes, so colour is asked first.
        for subscription in reversed(self._images):
            if subscription.silence > LULL:
                return subscription.obstacle() or _silence_of(subscription)
        unheard = (
            subscription.obstacle()
            for subscription in self._calibration
            if not subscription.was_heard
        )
        return next(filter(None, unheard), self.assembler.problem)

    def _image_subscription(self, topic: str) -> PolledSubscription:
        compressed = is_compressed(self._node.resolve_topic_name(topic))
        types = (CompressedImage, Image) if compressed else (Image, CompressedImage)
        return PolledSubscription(self._node, topic, types, depth=_IMAGE_DEPTH)


def _resolved(node: Node, setting: str, topic: str) -> str:
    try:
        return str(node.resolve_topic_name(topic))
    except RuntimeError as error:
        raise SettingsError(f"{setting} {topic!r} is no valid name for a topic") from error


def _silence_of(subscription: PolledSubscription) -> str:
    cure = "check the camera and its driver"
    if not subscription.is_reliable:
        cure += f". If they run, its best-effort images are lost on the way: {LOSS_CURE}"
    return f"no image has come on {subscription.topic} for {subscription.silence:.1f} s: {cure}"
