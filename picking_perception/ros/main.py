"""The node's process, from start to a clean end."""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Sequence

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from picking_perception.core.errors import FAILURE_STATUS, PickingError, SettingsError
from picking_perception.ros import transport
from picking_perception.ros.head_start import HeadStart
from picking_perception.ros.node import PerceptionNode
from picking_perception.ros.perception import describe_error
from picking_perception.settings import Settings

_STOP_WAIT = 1.0
_LAST_WORDS = 0.1
"""Seconds for the withdrawal of targets to reach its subscribers."""


def run_node(settings: Settings, head_start: HeadStart, ros_arguments: Sequence[str]) -> None:
    """Runs until SIGINT or SIGTERM. Raises a PickingError if it cannot start by itself."""
    # Unlike an Event, this queue is safe to use from a signal handler.
    endings: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: endings.put(None))
    node = _make_node(settings, head_start, ros_arguments)
    executor, stopping = SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def serve() -> None:
        if node.settings.autostart and not node.start():
            endings.put(node.failure)
        while not stopping.is_set():
            try:
                executor.spin_once()
            except Exception as error:  # on Humble, even a client that left before its answer
                describe_error(node, error)
                stopping.wait(_LAST_WORDS)

    server = threading.Thread(target=serve, name="executor", daemon=True)
    server.start()
    failure = _heartbeat_until_ended(node, endings)
    node.heartbeat()
    stopping.set()
    executor.create_task(lambda: None)  # spin_once returns only after some work
    server.join(_STOP_WAIT)
    is_clean = not server.is_alive() and node.shut_down()
    node.heartbeat()
    time.sleep(_LAST_WORDS)
    if not is_clean:
        # An engine build or a hung inference cannot be interrupted, nor freed while it runs.
        # Only the build, which keeps the executor busy, is no failure.
        failure = failure or (None if server.is_alive() else node.failure)
        if failure:
            node.get_logger().error(failure)
        sys.stderr.flush()
        os._exit(FAILURE_STATUS if failure else 0)
    executor.shutdown()
    node.destroy_node()
    rclpy.shutdown()
    if failure:
        raise PickingError(failure)


def _make_node(
    settings: Settings, head_start: HeadStart, ros_arguments: Sequence[str]
) -> PerceptionNode:
    try:
        rclpy.init(args=list(ros_arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise SettingsError(f"ROS cannot start with these arguments: {error}") from error
    node = PerceptionNode(settings, head_start)
    transport.enlarge_receive_buffers()
    return node


def _heartbeat_until_ended(
    node: PerceptionNode, endings: "queue.SimpleQueue[str | None]"
) -> str | None:
    while True:
        try:
            return endings.get(timeout=node.heartbeat())
        except queue.Empty:
            continue
