"""Times the live node from outside: from a frame's stamp to its ~/targets being received.

python benchmarks/node_latency.py [--size 1280x720] [--best-effort] [--claims] [-- NODE OPTIONS]

The camera (30 Hz), the robot (/tf at 200 Hz, seven links) and this listener run on the same cores
as the node. The frames are simulated.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseArray
from node_drivers import CAMERA_HZ, BusyArm, Scene, memory_mb

from picking_perception.simulation import WORLD_FRAME
from picking_perception.simulation.rig.rig import Rig
from picking_perception.sources.decoding import stamp_of
from picking_perception.sources.settings import SourceSettings

WARM_UP, IDLE = 2.0, 10.0


def cpu_share(rig, process, seconds):
    """The share of one core that the process uses while the rig listens for that long."""

    def used():
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = used()
    rig.spin(seconds)
    return (used() - before) / seconds


def measure(rig, scene, seconds, node_options, has_arm):
    folder, answers = rig.enter_context(tempfile.TemporaryDirectory()), {}

    def on_targets(message):
        answers[stamp_of(message)] = time.time_ns(), len(message.poses)

    rig.node.create_subscription(PoseArray, "/picking_perception/targets", on_targets, 100)
    camera, _ = (scene.start(rig, folder, driver) for driver in ("camera", "robot"))
    rig.wait_until(lambda: rig.node.count_publishers(SourceSettings.color_topic), "the camera")
    rig.spin(WARM_UP)

    started = time.monotonic()
    node = rig.start_node(f"--set=target_frame={WORLD_FRAME}", *node_options)
    rig.wait_until(lambda: any(count for _, count in answers.values()), "a target", seconds=1800)
    yield "first target after start", f"{time.monotonic() - started:.2f} s"

    arm = BusyArm(rig.node) if has_arm else None
    rig.spin(WARM_UP)
    first = (time.time_ns() - scene.start_ns) * CAMERA_HZ // 10**9
    busy = cpu_share(rig, node, seconds)
    rig.spin(1.0)
    sent = [scene.tick_ns(first + n, CAMERA_HZ) for n in range(round(seconds * CAMERA_HZ))]
    ages = [(answers[stamp][0] - stamp) / 1e6 for stamp in sent if stamp in answers]
    counts = [answers[stamp][1] for stamp in sent if stamp in answers]
    yield "frames answered", f"{len(ages) / len(sent):.1%} of {len(sent)}"
    yield "age: median, p99", "{:.1f} ms, {:.1f} ms".format(*np.percentile(ages, [50, 99]))
    yield "targets in a frame, median", f"{np.median(counts):g}"
    if arm:
        yield "claims", str(arm.claims)
    yield "CPU while busy", f"{busy:.0%} of a core"

    camera.terminate()
    rig.spin(WARM_UP)
    yield "CPU while idle, /tf running", f"{cpu_share(rig, node, IDLE):.1%} of a core"
    yield "peak memory", f"{memory_mb(node, 'VmHWM'):.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", default="848x480")
    parser.add_argument("--seconds", type=float, default=30.0)
    parser.add_argument("--best-effort", action="store_true", help="the camera's QoS")
    parser.add_argument("--claims", action="store_true", help="claim a fruit every second")
    parser.add_argument("node_options", nargs="*")
    args = parser.parse_args()
    scene = Scene.render(*map(int, args.size.split("x")), reliable=not args.best_effort)
    print(f"{len(os.sched_getaffinity(0))} cores, with a load of {os.getloadavg()[0]:.1f} before")
    with Rig() as rig:
        for name, figure in measure(rig, scene, args.seconds, args.node_options, args.claims):
            print(f"{name:30}{figure}", flush=True)


if __name__ == "__main__":
    main()
