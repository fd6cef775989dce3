"""The node's topics, and the one place that decides whether targets are on offer."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import Any

import orjson
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Bool, String
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from picking_perception.core.arrays import Floats
from picking_perception.core.frame import Frame
from picking_perception.core.reasons import Status
from picking_perception.core.targets import Targets
from picking_perception.picking.handover.claims import Claim
from picking_perception.reporting.annotate import annotate, annotate_targets
from picking_perception.reporting.records import Record, claim_state, frame_record
from picking_perception.ros.markers import marker_array, no_markers
from picking_perception.ros.messages import cloud_message, image_message, messages
from picking_perception.ros.parameters import qos_overrides
from picking_perception.settings import Settings

_TOPICS = {
    "ready": (Bool, 10),
    "fruit": (Detection3DArray, 10),
    "record": (String, 10),
    "detections": (Detection2DArray, 10),
    "markers": (MarkerArray, 1),
    "annotated": (Image, 1),
    "obstacles": (PointCloud2, 1),
    "camera_obstacles": (PointCloud2, 1),
}
"""The type and queue depth of each."""
_ARM_TOPICS = {
    "targets": (PoseArray, 10),
    "claimed": (PoseArray, 10),
    "claim_state": (String, 10),
    **{name: _TOPICS[name] for name in ("ready", "fruit")},
}


def arm_name(arm: str, name: str) -> str:
    """Of an arm's topic or service. The node's own are those of the arm with no name."""
    return f"~/{arm}/{name}" if arm else f"~/{name}"


def _as_json(record: Record) -> String:
    return String(data=orjson.dumps(record).decode())


class Outputs:
    """Any thread may call any method."""

    def __init__(self, node: Node) -> None:
        self._node, self._clock = node, node.get_clock()
        self._publishers: dict[str, Publisher] = {}
        self._arms: tuple[str, ...] = ()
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

    def serve(self, arms: Iterable[str]) -> None:
        """Makes the topics of these arms, and takes away those of any others."""
        with self._lock:
            self._arms = tuple(arms)
            topics = {"/diagnostics": (DiagnosticArray, 10)}
            for arm, kinds in [("", _TOPICS), *((arm, _ARM_TOPICS) for arm in self._arms)]:
                topics |= {arm_name(arm, name): kind for name, kind in kinds.items()}
            for topic in self._publishers.keys() - topics:
                self._node.destroy_publisher(self._publishers.pop(topic))
            for topic in topics.keys() - self._publishers:
                (kind, depth), options = (
                    topics[topic],
                    qos_overrides(self._node, topic, "publisher"),
                )
                self._publishers[topic] = self._node.create_publisher(
                    kind, topic, depth, qos_overriding_options=options
                )

    def answer(self, offers: Mapping[str, Targets], settings: Settings) -> None:
        """Publishes each arm's pickable fruit. They hold until stale, or no frame follows."""
        targets = next(iter(offers.values()))
        with self._lock:
            self._frame_id = targets.frame_id
            if targets.fault:
                self._change(None)
            for arm, offer in offers.items():
                poses = messages.pose_array(offer, Status.PICKABLE)
                self._publishers[arm_name(arm, "targets")].publish(poses)
            if not targets.fault:
                self._stale_at_ns = (targets.stamp_ns or 0) + round(settings.max_target_age * 1e9)
                self._change(time.monotonic() + settings.blind_time)

    def withdraw(self) -> None:
        with self._lock:
            if self._offered_until:
                self._change(None)
                for arm in self._arms:
                    self._publishers[arm_name(arm, "targets")].publish(self._no_poses())
                self._publishers["~/markers"].publish(no_markers())

    def heartbeat(self) -> None:
        """Says whether targets are on offer, having withdrawn them if their time is up."""
        with self._lock:
            if self._offered_until and not self.time_left:
                self.withdraw()
            else:
                self._say_ready()

    def show_claims(self, claims: Mapping[str, Claim | None]) -> None:
        with self._lock:
            for arm in self._arms:
                self._show_claim(arm, claims.get(arm))

    def show_obstacles(
        self, frame: Frame, target_frame: str, find: Callable[[], tuple[Floats, Floats]]
    ) -> None:
        """`find` gives the same points for the camera, and in `target_frame`."""
        found = cache(find)

        def cloud(which: int, frame_id: str) -> PointCloud2:
            return cloud_message(found()[which], messages.header(frame.stamp_ns, frame_id))

        self._if_heard("~/obstacles", partial(cloud, 1, target_frame))
        self._if_heard("~/camera_obstacles", partial(cloud, 0, frame.frame_id))

    def describe(
        self, frame: Frame, targets: Targets, offers: Mapping[str, Targets], labels: tuple[str, ...]
    ) -> None:
        """Publishes all that is known of the frame, pickable or not."""

        def picture() -> Image:
            if frame.depth is None:
                drawn = annotate(frame.color, targets.detections, labels)
            else:
                drawn = annotate_targets(frame, targets)
            return image_message(drawn, "rgb8", messages.header(frame.stamp_ns, frame.frame_id))

        if frame.depth is not None:
            for arm, offer in {**offers, "": targets}.items():
                self._if_heard(arm_name(arm, "fruit"), partial(messages.fruit_array, offer))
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
            self._say_ready()

    def _say_ready(self) -> None:
        for arm in {"", *self._arms}:
            ready = Bool(data=self._offered_until is not None)
            self._publishers[arm_name(arm, "ready")].publish(ready)

    def _show_claim(self, arm: str, claim: Claim | None) -> None:
        def pose() -> PoseArray:
            if claim is None or claim.obstacle:
                return self._no_poses()
            return messages.pose_array(claim.target, Status.CLAIMED)

        def state() -> String:
            return _as_json(claim_state(claim, is_ready=bool(self.time_left)))

        self._if_heard(arm_name(arm, "claimed"), pose)
        self._if_heard(arm_name(arm, "claim_state"), state)

    def _no_poses(self) -> PoseArray:
        return PoseArray(header=messages.header(self._clock.now().nanoseconds, self._frame_id))

    def _if_heard(self, topic: str, build: Callable[[], Any]) -> None:
        publisher = self._publishers[topic]
        if publisher.get_subscription_count():
            publisher.publish(build())
