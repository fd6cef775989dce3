"""What the node's live sources of frames have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from picking_perception.core.frame import Frame
from picking_perception.ros.inputs.meter import Meter
from picking_perception.ros.inputs.subscription import PolledSubscription
from picking_perception.settings import Settings
from picking_perception.sources.assembler import FrameAssembler
from picking_perception.sources.decoding import Message, stamp_of

LULL = 0.2
"""Seconds without a message after which an input counts as silent."""
_TRANSFORM_DEPTH = 400

Sinks = dict[PolledSubscription, Callable[[Message], None]]


class WarmUp(NamedTuple):
    """The latest frame that was the first of its size, for which a network must be prepared."""

    size: tuple[int, int]
    answered_before: int


class _MeteredAssembler(FrameAssembler):
    def __init__(self, settings: Settings, meter: Meter) -> None:
        super().__init__(settings)
        self._meter = meter

    def add_color(self, message: Message) -> None:
        self._meter.image_came(stamp_of(message), lost_so_far=self.lost)
        super().add_color(message)


class Source(ABC):
    """Frames come between `open` and `close`. One thread calls those two and `next_frame`."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self.meter = Meter()
        self.assembler = _MeteredAssembler(settings, self.meter)
        self.last_loss: str | None = None
        """The cause for which a frame was last lost."""
        self.warm_up: WarmUp | None = None
        self._sizes: set[tuple[int, int]] = set()
        self._node, self._settings = node, settings
        self._frame_came_at = self._adapted_at = 0.0
        # These are heard from the start, since some are sent only once.
        self._context: Sinks = {}
        if settings.depth_topic:
            for topic, static in (("/tf_static", True), ("/tf", False)):
                subscription = PolledSubscription(
                    node, topic, [TFMessage], depth=_TRANSFORM_DEPTH, latched=static
                )
                self._context[subscription] = partial(self.assembler.add_transforms, static=static)

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def next_frame(self) -> Frame | None:
        """The newest complete frame. Waits a little, and gives None if there is none."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def problem(self) -> str | None:
        """Why no frame comes, with the cure. Any thread may ask."""

    def destroy(self) -> None:
        for subscription in self._context:
            subscription.close()

    def _newest_frame(self) -> Frame | None:
        frame = self.assembler.newest_frame()
        if frame:
            self._frame_came_at = time.monotonic()
            if (size := (frame.color.shape[1], frame.color.shape[0])) not in self._sizes:
                self._sizes.add(size)
                self.warm_up = WarmUp(size, self.meter.answered)
        if self.assembler.lost:
            self.last_loss = self.assembler.problem or self.last_loss
        return frame

    def _prepare(self, subscriptions: list[PolledSubscription]) -> None:
        """Uses the time before the next image, so that little is left to do once it has come."""
        now = time.monotonic()
        if now - max(self._frame_came_at, self._adapted_at) > LULL:
            self._adapted_at = now
            for subscription in subscriptions:
                subscription.adapt()
        # With no images, the rest can stay in the middleware's own queues.
        if self.meter.silence < LULL:
            drain(self._context)


def drain(sinks: Sinks) -> None:
    for subscription, sink in sinks.items():
        for message in subscription.drain():
            sink(message)
