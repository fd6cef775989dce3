"""All that the node uses of rclpy's private API: reading subscriptions without an executor."""

from collections.abc import Sequence

from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription

from picking_perception.sources.decoding import Message


def take_message(subscription: Subscription) -> Message | None:
    taken = subscription.handle.take_message(subscription.msg_type, False)
    return None if taken is None else taken[0]


def has_message(node: Node, subscriptions: Sequence[Subscription], *, seconds: float) -> bool:
    """Waits until one of them has, or the time is up."""
    wait_set = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, 0, 0, node.context.handle)
    try:
        for subscription in subscriptions:
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(round(seconds * 1e9))
        return bool(wait_set.get_ready_entities("subscription"))
    finally:
        wait_set.destroy_when_not_in_use()
