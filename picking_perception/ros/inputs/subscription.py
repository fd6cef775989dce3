"""A subscription that suits itself to its publishers, and is read without the executor.

rclpy's executor rebuilds its wait set for each message, which for /tf costs several times what
the message itself does. These are instead drained in batches by the thread that needs them.
"""

import difflib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import (
    DurabilityPolicy,
    QoSCompatibility,
    QoSProfile,
    ReliabilityPolicy,
    qos_check_compatible,
)

from picking_perception.ros.inputs.rcl import has_message, take_message
from picking_perception.ros.parameters import qos_overrides
from picking_perception.sources.decoding import Message

_MOST_SUGGESTIONS = 6


class _HiddenFromExecutor(ReentrantCallbackGroup):  # type: ignore[misc]
    def can_execute(self, entity: object) -> bool:
        return False


@dataclass(frozen=True)
class _Terms:
    message_type: Any
    reliable: bool
    latched: bool


class PolledSubscription:
    """`types` are those that the topic may carry, the likeliest first.

    `latched` is whether to ask for what was published earlier; None asks where it is on offer.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Sequence[Any],
        *,
        depth: int,
        latched: bool | None = False,
    ) -> None:
        self.topic: str = node.resolve_topic_name(topic)
        self.was_heard = False
        self._heard_at = self.empty_at = time.monotonic()
        self._node, self._depth, self._latched = node, depth, latched
        self._given_topic = topic  # remapping must not be applied twice
        self._types = {
            f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}": kind for kind in types
        }
        self._subscribe(self._suitable_terms() or _Terms(types[0], True, bool(latched)))

    @property
    def silence(self) -> float:
        """Seconds for which nothing is known to have come. A busy reader does not add to them."""
        return self.empty_at - self._heard_at

    @property
    def is_reliable(self) -> bool:
        return bool(self._inner.qos_profile.reliability == ReliabilityPolicy.RELIABLE)

    def drain(self) -> Iterator[Message]:
        """The messages that have come, oldest first."""
        for _ in range(max(self._depth, self._inner.qos_profile.depth)):
            taken = take_message(self._inner)
            if taken is None:
                self.empty_at = time.monotonic()
                return
            self.was_heard, self._heard_at = True, time.monotonic()
            yield taken

    def adapt(self) -> None:
        """Subscribes anew if the publishers now there call for it."""
        terms = self._suitable_terms()
        if terms and terms != self._terms:
            self.close()
            self._subscribe(terms)

    def close(self) -> None:
        self._node.destroy_subscription(self._inner)

    def obstacle(self) -> str | None:
        """Why nothing can come, as far as the ROS graph shows it."""
        publishers = self._node.get_publishers_info_by_topic(self._given_topic)
        if not publishers:
            return f"nobody publishes {self.topic} ({self._alternatives()})"
        if not any(publisher.topic_type in self._types for publisher in publishers):
            return (
                f"{self.topic} carries {publishers[0].topic_type}, not {' or '.join(self._types)} "
                f"({self._alternatives()})"
            )
        asked = self._inner.qos_profile
        verdicts = [qos_check_compatible(publisher.qos_profile, asked) for publisher in publishers]
        if all(verdict == QoSCompatibility.ERROR for verdict, _ in verdicts):
            return (
                f"the QoS of {self.topic} is incompatible with its publisher's "
                f"({verdicts[0][1].strip(' ;')}): change its qos_overrides, or the publisher"
            )
        return None

    def _alternatives(self) -> str:
        others = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if self._types.keys() & types
            and name != self.topic
            and not name.endswith("/annotated")
            and self._node.count_publishers(name)
        ]
        likely = difflib.get_close_matches(self.topic, others, n=_MOST_SUGGESTIONS, cutoff=0)
        if likely:
            return f"these exist: {', '.join(likely)}"
        return "nor any topic of its type: start the driver, and check ROS_DOMAIN_ID"

    def _suitable_terms(self) -> _Terms | None:
        """Reliable wherever it is offered: best effort loses an image with any one fragment."""
        publishers = [
            publisher
            for publisher in self._node.get_publishers_info_by_topic(self._given_topic)
            if publisher.topic_type in self._types
        ]
        if not publishers or self._latched:
            return None
        offers = [publisher.qos_profile for publisher in publishers]
        return _Terms(
            self._types[publishers[0].topic_type],
            reliable=all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers),
            latched=self._latched is None
            and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers),
        )

    def _subscribe(self, terms: _Terms) -> None:
        qos = QoSProfile(depth=self._depth)
        if not terms.reliable:
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if terms.latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        self._terms = terms
        self._inner = self._node.create_subscription(
            terms.message_type,
            self._given_topic,
            lambda message: None,
            qos,
            callback_group=_HiddenFromExecutor(),
            qos_overriding_options=qos_overrides(self._node, self._given_topic, "subscription"),
        )


def wait_for_any(
    node: Node, subscriptions: Sequence[PolledSubscription], *, seconds: float
) -> bool:
    """Whether one of the subscriptions had a message before the time was up."""
    if has_message(node, [each._inner for each in subscriptions], seconds=seconds):
        return True
    for subscription in subscriptions:
        subscription.empty_at = time.monotonic()
    return False
