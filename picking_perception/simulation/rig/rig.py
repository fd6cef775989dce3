"""The real node in a process of its own, cut off from any robot, with a way to talk to it.

with Rig() as rig:
    camera = FramePublisher(rig.node)
    targets = rig.listen("~/targets", PoseArray)
    rig.start_node("--set", "target_frame=odom")
    rig.wait_until(lambda: camera.is_heard, "the node to subscribe")
    camera.publish(frame)
    rig.wait_until(lambda: targets, "targets")
"""

import os
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from picking_perception.core.errors import PickingError
from picking_perception.ros import transport
from picking_perception.settings import NODE_NAME
from picking_perception.sources.decoding import Message

T = TypeVar("T")
NODE_COMMAND = (sys.executable, "-m", "picking_perception", "node")
_DOMAINS = range(215, 233)
"""Seldom used by robots, and their ports are clear of Linux's ephemeral ones."""
_WAYS_OUT = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI", "FASTRTPS_", "FASTDDS_")


class Rig(ExitStack):
    """While it is open, this process and its children keep to loopback and their own domain."""

    def __enter__(self) -> "Rig":
        self._isolate()
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self.callback(context.try_shutdown)
        transport.prefer_udp()
        self.node = rclpy.create_node("rig", context=context, start_parameter_services=False)
        transport.enlarge_receive_buffers()
        os.environ.pop(transport.PROFILE_VARIABLE, None)  # children start as a user's would
        self.callback(self.node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self.callback(self._executor.shutdown)
        self._clients: dict[str, Any] = {}
        self._nodes: list[subprocess.Popen[bytes]] = []
        return self

    def start_node(self, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
        """`arguments` are those of `picking-perception node`, and `options` those of Popen."""
        self._nodes.append(self.start(*NODE_COMMAND, *arguments, **options))
        return self._nodes[-1]

    def start(self, *command: str, **options: Any) -> "subprocess.Popen[bytes]":
        """Starts a process that ends with the rig."""
        process = subprocess.Popen(command, **options)
        self.callback(_end, process)
        return process

    def listen(self, topic: str, kind: Any, *, keep: int | None = None) -> deque[Message]:
        """The messages that come on a topic while the rig waits. `~` stands for the node."""
        heard: deque[Message] = deque(maxlen=keep)
        self.node.create_subscription(
            kind, _full(topic), lambda message: heard.append(message), 100
        )
        return heard

    def call(self, service: str, kind: Any, **fields: Any) -> Message:
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, _full(service))
        self.wait_until(self._clients[service].service_is_ready, f"the service {service}")
        answer = self._clients[service].call_async(kind.Request(**fields))
        self.wait_until(answer.done, f"an answer from {service}")
        return answer.result()

    def spin(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._executor.spin_once(left)

    def wait_until(self, condition: Callable[[], T], what: str, *, seconds: float = 60) -> T:
        """The condition's first true value. Raises if the time is up, or a node has failed."""
        end = time.monotonic() + seconds
        while not (value := condition()):
            if time.monotonic() > end:
                raise PickingError(f"waited {seconds:g} s in vain for {what}")
            if failed := [node.returncode for node in self._nodes if node.poll()]:
                raise PickingError(f"the node ended with status {failed[0]}, before {what}")
            self._executor.spin_once(0.02)
        return value

    def _isolate(self) -> None:
        domain, before = self._reserve_domain(), dict(os.environ)
        self.callback(os.environ.update, before)
        self.callback(os.environ.clear)
        for name in filter(lambda name: name.startswith(_WAYS_OUT), before):
            del os.environ[name]
        os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
        if os.environ.get("ROS_DISTRO") == "humble":
            os.environ["ROS_LOCALHOST_ONLY"] = "1"

    def _reserve_domain(self) -> int:
        token = self.enter_context(socket.socket(socket.AF_UNIX))
        for domain in _DOMAINS:
            if str(domain) != os.environ.get("ROS_DOMAIN_ID"):
                with suppress(OSError):  # another rig has it
                    token.bind(f"\0{NODE_NAME}/domain/{domain}")
                    return domain
        raise PickingError("too many simulations run at once: no ROS domain is free")


def _full(name: str) -> str:
    return name.replace("~", f"/{NODE_NAME}")


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
