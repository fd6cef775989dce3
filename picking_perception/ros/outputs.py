"""The node's topics, and the one place that decides whether targets are on offer."""

import threading
import time
from collections.abc import Callable
from typing import Any

import orjson
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, String
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from picking_perception.core.frame import Frame
from picking_perception.core.reasons import Status
from picking_perception.core.targets import Targets
from picking_perception.picking.claims import Claim
from picking_perception.reporting.annotate import annotate, annotate_targets
from picking_perception.reporting.records import Record, claim_state, frame_record
from picking_perception.ros.markers import marker_array, no_markers
from picking_perception.ros.messages import image_message, messages
from picking_perception.ros.parameters import qos_overrides
from picking_perception.settings import Settings

_TOPICS = {
    "~/targets": (PoseArray, 10),
    "~/ready": (Bool, 10),
    "~/claimed": (PoseArray, 10),
    "~/claim_state": (String, 10),
    "~/fruit": (Detection3DArray, 10),
    "~/record": (String, 10),
    "~/detections": (Detection2DArray, 10),
    "~/markers": (MarkerArray, 1),
    "~/annotated": (Image, 1),
    "/diagnostics": (DiagnosticArray, 10),
}
"""The type and queue depth of each."""


def _as_json(record: Record) -> String:
    return String(data=orjson.dumps(record).decode())


class Outputs:
    """Any thread may call any method."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._publishers = {
            topic: node.create_publisher(
                kind, topic, depth, qos_overriding_options=qos_overrides(node, topic, "publisher")
            )
            for topic, (kind, depth) in _TOPICS.items()
        }
        self._lock = threading.RLock()
        self._offered_until: float | None = None
        self._stale_at_ns = 0
        self._frame_id = ""

    @property
    def time_left(self) -> float:
        """Seconds until the targets on offer must be withdrawn; 0 if there are none."""
        if (offered_until := self._offered_until) is None:
            return 0.0
        until_blind = offered_until - time.monotonic()
        until_stale = (self._stale_at_ns - self._clock.now().nanoseconds) / 1e9
        return max(min(until_blind, float(until_stale)), 0.0)

    def answer(self, targets: Targets, settings: Settings) -> None:
        """Publishes the pickable fruit. They hold until they are stale, or no frame follows."""
        with self._lock:
            self._frame_id = targets.frame_id
            if targets.fault:
                self._change(None)
            self._publishers["~/targets"].publish(messages.pose_array(targets, Status.PICKABLE))
            if not targets.fault:
                self._stale_at_ns = (targets.stamp_ns or 0) + round(settings.max_target_age * 1e9)
                self._change(time.monotonic() + settings.blind_time)

    def withdraw(self) -> None:
        with self._lock:
            if self._offered_until:
                self._change(None)
                self._publishers["~/targets"].publish(self._no_poses())
                self._publishers["~/markers"].publish(no_markers())

    def beat(self) -> None:
        """Says whether targets are on offer, having withdrawn them if their time is up."""
        with self._lock:
            if self._offered_until and not self.time_left:
                self.withdraw()
            else:
                self._publishers["~/ready"].publish(Bool(data=self._offered_until is not None))

    def show_claim(self, claim: Claim | None) -> None:
        def pose() -> PoseArray:
            if claim is None or claim.obstacle:
                return self._no_poses()
            return messages.pose_array(claim.target, Status.CLAIMED)

        def state() -> String:
            return _as_json(claim_state(claim, is_ready=bool(self.time_left)))

        self._if_heard("~/claimed", pose)
        self._if_heard("~/claim_state", state)

    def describe(self, frame: Frame, targets: Targets, labels: tuple[str, ...]) -> None:
        """Publishes all that is known of the frame, pickable or not."""

        def picture() -> Image:
            if frame.depth is None:
                drawn = annotate(frame.color, targets.detections, labels)
            else:
                drawn = annotate_targets(frame, targets)
            return image_message(drawn, "rgb8", messages.header(frame.stamp_ns, frame.frame_id))

        if frame.depth is not None:
            self._if_heard("~/fruit", lambda: messages.fruit_array(targets))
            self._if_heard("~/markers", lambda: marker_array(targets))
        self._if_heard("~/detections", lambda: messages.detection_array(targets, frame.frame_id))
        self._if_heard("~/record", lambda: _as_json(frame_record(frame.index, targets)))
        self._if_heard("~/annotated", picture)

    def diagnose(self, status: Any) -> None:
        header = messages.header(self._clock.now().nanoseconds, "")
        self._publishers["/diagnostics"].publish(DiagnosticArray(header=header, status=[status]))

    def _change(self, until: float | None) -> None:
        was_ready, self._offered_until = self._offered_until is not None, until
        if was_ready != (until is not None):
            self._publishers["~/ready"].publish(Bool(data=not was_ready))

    def _no_poses(self) -> PoseArray:
        return PoseArray(header=messages.header(self._clock.now().nanoseconds, self._frame_id))

    def _if_heard(self, topic: str, build: Callable[[], Any]) -> None:
        publisher = self._publishers[topic]
        if publisher.get_subscription_count():
            publisher.publish(build())
