"""Namespaces, simulated time, QoS overrides and the node's own RealSense."""

import os
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2 or its stand-in")

from geometry_msgs.msg import PoseArray
from rclpy.qos import ReliabilityPolicy
from rosgraph_msgs.msg import Clock

from picking_perception.ros.messages import messages
from picking_perception.settings import Settings
from picking_perception.simulation.rig.frame_publisher import FramePublisher
from picking_perception.simulation.rig.rig import Rig
from picking_perception.sources.decoding import stamp_of

RELATIVE = {"color_topic": "color", "depth_topic": "depth", "camera_info_topic": "info"}


def test_two_nodes_run_side_by_side_in_namespaces(open_bench):
    options = [f"{name}={topic}" for name, topic in RELATIVE.items()]
    bench = open_bench(*options, ros=["-r", "__ns:=/left"])
    remaps = [
        f"--remap {getattr(Settings, name)}:=/right/{topic}" for name, topic in RELATIVE.items()
    ]
    bench.start_node("--ros-args", "-r", "__ns:=/right", *" ".join(remaps).split())
    sent, heard = {}, {}
    for side in ("left", "right"):
        topics = Settings(**{name: f"/{side}/{topic}" for name, topic in RELATIVE.items()})
        camera, stamps = FramePublisher(bench.node, topics), set()
        sent[side], heard[side] = (
            stamps,
            bench.listen(f"/{side}/picking_perception/targets", PoseArray),
        )
        bench.repeat(
            lambda camera=camera, stamps=stamps: stamps.add(camera.send(bench.shot())),
            lambda side=side: sent[side] & set(map(stamp_of, heard[side])),
            f"targets on the {side}",
        )
    assert not sent["right"] & set(map(stamp_of, heard["left"]))
    names = {"left/picking_perception", "right/picking_perception"}
    bench.wait_until(lambda: {each.status[0].name for each in bench.diagnostics} == names, "both")


def test_a_looping_bag_on_simulated_time(open_bench):
    bench = open_bench("target_frame=odom", "max_target_age=5", ros=["-p", "use_sim_time:=true"])
    stamps = iter(range(100 * 10**9, 200 * 10**9, 10**7))
    bench.hear("nothing has come on /clock", lambda: bench.send(next(stamps)))
    clock = bench.node.create_publisher(Clock, "/clock", 1)

    def play():
        stamp_ns = next(stamps)
        clock.publish(Clock(clock=messages.header(stamp_ns, "").stamp))
        return bench.send(stamp_ns)

    bench.see_fruit(play)
    stamps = iter(range(50 * 10**9, 200 * 10**9, 10**7))
    bench.see_fruit(play)
    bench.wait_until(lambda: bench.facts["time jumps"] == "1", "the jump to be counted")


def test_qos_overrides_apply_and_an_incompatible_one_is_named(open_bench):
    overrides = [
        f"qos_overrides.{Settings.color_topic}.subscription.reliability:=reliable",
        "qos_overrides./picking_perception/annotated.publisher.reliability:=best_effort",
    ]
    bench = open_bench(ros=["-p", overrides[0], "-p", overrides[1]])
    bench.camera.close()
    bench.camera = FramePublisher(bench.node, reliable=False)
    bench.hear("QoS of .*color/image_raw is incompatible.*qos_overrides", bench.send)
    (annotated,) = bench.node.get_publishers_info_by_topic("/picking_perception/annotated")
    assert annotated.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT


def test_the_node_opens_a_realsense_itself(open_bench, shots, orchard):
    pytest.importorskip("pyrealsense2", reason="needs the RealSense SDK", exc_type=ImportError)
    options = (
        "realsense=true",
        "realsense_serial=42",
        "target_frame=odom",
        "max_wait=1",
        "blind_time=2",
    )
    bench = open_bench(*options, script="realsense_node.py")
    colors, depths = [shot.color for shot in shots], [shot.depth.values for shot in shots]
    np.savez(
        bench.folder / "shots.npz", colors=colors, depths=np.where(np.less(depths, 6000), depths, 0)
    )
    transforms = {"tf": bench.shot()["tf"]}

    def offered():
        return bench.is_ready and bench.targets and bench.targets[-1].poses

    bench.hear("no RealSense is plugged in")
    (bench.folder / "plugged").touch()
    poses = bench.repeat(lambda: bench.camera.send(transforms), offered, "targets")
    found = np.array([[pose.position.x, pose.position.y, pose.position.z] for pose in poses])
    misses = np.linalg.norm(found[:, None] - orchard.fruit.centers, axis=2).min(axis=1)
    assert np.median(misses) < 0.01
    assert not bench.node.count_subscribers(Settings.color_topic)

    (bench.folder / "plugged").unlink()
    bench.hear("RealSense.*cable")
    bench.wait_until(lambda: not offered(), "a withdrawal")
    (bench.folder / "plugged").touch()
    bench.repeat(lambda: bench.camera.send(transforms), offered, "targets again")


def test_a_rig_leaves_nothing_open_and_puts_the_environment_back():
    def state():
        return len(list(Path("/proc/self/fd").iterdir())), dict(os.environ)

    for _ in range(2):  # the first opens what lasts, such as the log
        before = state()
        with Rig():
            assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert state() == before
