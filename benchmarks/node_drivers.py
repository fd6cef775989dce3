"""A camera and a robot for the node's benchmarks, each in a process of its own.

The camera goes to and fro along a simulated row at 0.3 m/s. All that the two publish, faults
included, follows from the time since a shared start, so that either can be killed and restarted.
"""

import itertools
import pickle
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import rclpy
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from picking_perception.core.frame import Frame
from picking_perception.ros.messages import messages
from picking_perception.simulation import (
    WORLD_FRAME,
    SimulatedCamera,
    d435_color,
    facing_row,
    grow_orchard,
)
from picking_perception.simulation.rig.frame_publisher import FramePublisher, frame_messages, link

CAMERA_HZ, TRANSFORM_HZ = 30, 200
ARM_LINKS = 6
_STEPS, _STEP = 20, 0.01

FAULT_CYCLE = 60.0
"""Seconds after which the faults below, each a span of seconds into the cycle, come again."""
TRANSFORM_GAP, DAMAGE, TIME_IS_BACK = (10, 12), (20, 25), (30, 40)
_TIME_JUMP_NS = 100 * 10**9


@dataclass(frozen=True)
class Scene:
    frames: list[Frame]
    fruit: np.ndarray
    reliable: bool
    faulty: bool
    """Faults come with simulated time, so that time can jump."""
    start_ns: int

    @classmethod
    def render(cls, width, height, *, reliable=True, faulty=False):
        orchard = grow_orchard(seed=1, length=2.0)
        camera = SimulatedCamera(seed=1, camera=d435_color(width, height))
        frames = [camera.view(orchard, _pose(step), 0).frame for step in range(_STEPS + 1)]
        return cls(frames, orchard.fruit.centers, reliable, faulty, time.time_ns())

    def start(self, rig, folder, driver):
        """Starts `camera` or `robot`."""
        file = Path(folder, f"{driver}.pickle")
        if not file.exists():
            file.write_bytes(
                pickle.dumps(vars(self if driver == "camera" else replace(self, frames=[])))
            )
        return rig.start(sys.executable, __file__, driver, str(file))

    def is_in(self, span, wall_ns):
        return self.faulty and span[0] <= (wall_ns - self.start_ns) / 1e9 % FAULT_CYCLE < span[1]

    def stamp(self, wall_ns):
        return wall_ns - _TIME_JUMP_NS * self.is_in(TIME_IS_BACK, wall_ns)

    def tick_ns(self, tick, rate):
        return self.start_ns + tick * 10**9 // rate

    def ticks(self, rate):
        """Waits for each tick, and gives its number and time. A starved process skips some."""
        tick = 0
        while True:
            tick = max(tick + 1, (time.time_ns() - self.start_ns) * rate // 10**9)
            wall_ns = self.tick_ns(tick, rate)
            if (wait_ns := wall_ns - time.time_ns()) > 0:
                time.sleep(wait_ns / 1e9)
            yield tick, wall_ns


def _step(frame_number):
    return _STEPS - abs(frame_number % (2 * _STEPS) - _STEPS)


def _pose(step):
    return facing_row(x=0.9 + _STEP * step)


def camera(node, scene):
    publisher = FramePublisher(node, reliable=scene.reliable)
    shots = [frame_messages(replace(frame, poses={})) for frame in scene.frames]
    damaged = frame_messages(replace(scene.frames[0], poses={}))
    damaged["color"].data = damaged["color"].data[:1000]
    for tick, wall_ns in scene.ticks(CAMERA_HZ):
        is_damaged = scene.is_in(DAMAGE, wall_ns) and tick % 5 == 0
        publisher.send(damaged if is_damaged else shots[_step(tick)], scene.stamp(wall_ns))


def robot(node, scene):
    transforms = node.create_publisher(TFMessage, "/tf", 100)
    clock = node.create_publisher(Clock, "/clock", 10)
    mount = link(WORLD_FRAME, Frame.frame_id, _pose(0))
    names = [WORLD_FRAME, *(f"arm_link_{n}" for n in range(ARM_LINKS))]
    tree = TFMessage(
        transforms=[mount, *(link(*pair, np.eye(4)) for pair in itertools.pairwise(names))]
    )
    for tick, wall_ns in scene.ticks(TRANSFORM_HZ):
        stamp = messages.header(scene.stamp(wall_ns), "").stamp
        if scene.faulty and tick % 2 == 0:
            clock.publish(Clock(clock=stamp))
        if not scene.is_in(TRANSFORM_GAP, wall_ns):
            mount.transform.translation.x = 0.9 + _STEP * _step(tick * CAMERA_HZ / TRANSFORM_HZ)
            for transform in tree.transforms:
                transform.header.stamp = stamp
            transforms.publish(tree)


class BusyArm:
    """Claims a fruit, and gives it back half a second later, for as long as `node` spins."""

    def __init__(self, node):
        self.claims = 0
        names = ("claim", "release")
        self._clients = itertools.cycle(
            [node.create_client(Trigger, f"/picking_perception/{n}") for n in names]
        )
        node.create_timer(0.5, self._call)

    def _call(self):
        next(self._clients).call_async(Trigger.Request()).add_done_callback(self._count)

    def _count(self, call):
        self.claims += call.result().success and call.result().message != "released"


def memory_mb(process, field="VmRSS"):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    _, name, scene_file = sys.argv
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    driver = {"camera": camera, "robot": robot}[name]
    driver(rclpy.create_node(name), Scene(**pickle.loads(Path(scene_file).read_bytes())))
