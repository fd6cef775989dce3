"""The topic on which nodes share their claims and outcomes."""

import json
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.task import Future
from std_msgs.msg import String

from picking_perception.core.errors import InputError, SettingsError
from picking_perception.picking.handover.claims import ClaimError
from picking_perception.pipeline import Pipeline

_HEARTBEAT_PERIOD = 0.5
_PATIENCE = 4.0
"""Seconds: longer than it takes to give up on a peer that has died."""
_LATCHED = DurabilityPolicy.TRANSIENT_LOCAL


class PeerLink:
    """Its methods run on the executor's thread."""

    def __init__(
        self,
        node: Node,
        topic: str,
        pipeline: Callable[[], AbstractContextManager[tuple[Pipeline, int]]],
    ) -> None:
        self._node, self._pipeline = node, pipeline
        self._name = f"{node.get_namespace().rstrip('/')}/{node.get_name()}"
        self._waiting: list[Future] = []
        self._trouble = "", 0.0
        self.live: list[str] = []
        """The peers' names. Any thread may read this and `trouble`."""
        try:
            qos = QoSProfile(depth=1, durability=_LATCHED)
            self._publisher = node.create_publisher(String, topic, qos)
        except Exception as error:  # rclpy has several classes for a bad name
            raise SettingsError(f"peers_topic {topic!r} is no topic's name: {error}") from error
        qos = QoSProfile(depth=100, durability=_LATCHED)
        self._subscription = node.create_subscription(String, topic, self._hear, qos)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._timer = node.create_timer(_HEARTBEAT_PERIOD, self._heartbeat, clock=steady)
        self.send()

    @property
    def trouble(self) -> str | None:
        text, at = self._trouble
        return text if text and time.monotonic() - at < _PATIENCE else None

    def send(self, *, is_last: bool = False) -> None:
        with self._pipeline() as (pipeline, now_ns):
            peers = pipeline.claims.peers
            self.live = peers.live
            if peers.has_news or is_last:
                news = peers.news(self._name, now_ns, is_last=is_last)
                self._publisher.publish(String(data=json.dumps(news)))

    async def hear_out(self, arm: str) -> None:
        """Returns once every live peer has acknowledged what the arm has asked for."""
        self.send()
        deadline = time.monotonic() + _PATIENCE
        while True:
            with self._pipeline() as (pipeline, now_ns):
                if not (awaited := pipeline.claims.awaited(arm)):
                    return
                if time.monotonic() > deadline:
                    pipeline.claims.retract(arm, now_ns)
                    raise ClaimError(f"{awaited[0]} is alive, but does not hear this node")
            self._waiting.append(Future(executor=self._node.executor))
            await self._waiting[-1]

    def destroy(self) -> None:
        self.send(is_last=True)
        self._node.destroy_timer(self._timer)
        self._node.destroy_subscription(self._subscription)
        self._node.destroy_publisher(self._publisher)
        for future in self._waiting:
            future.set_exception(ClaimError("the node was cleaned up before it could answer"))

    def _hear(self, message: String) -> None:
        try:
            news = json.loads(message.data)
            with self._pipeline() as (pipeline, now_ns):
                pipeline.claims.peers.hear(news, now_ns)
        except (InputError, ValueError) as error:
            self._trouble = f"on {self._publisher.topic_name}: {error}", time.monotonic()
        self._go_on()

    def _heartbeat(self) -> None:
        with self._pipeline() as (pipeline, now_ns):
            pipeline.claims.peers.heartbeat(now_ns)
        self._go_on()

    def _go_on(self) -> None:
        self.send()
        waiting, self._waiting = self._waiting, []
        for future in waiting:
            future.set_result(None)
