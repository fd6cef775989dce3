"""Runs the node at 30 Hz through faults, and fails on a crash, a stale target or growing memory.

python benchmarks/node_soak.py [--minutes 30] [-- OPTIONS OF THE NODE]

Each minute has a 2 s gap in the transforms, 5 s in which every fifth image is damaged, a jump back
in time and one forward, and the camera killed with SIGKILL and started again. A fruit is
claimed every second, and the pick log is on.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass, field

import numpy as np
from geometry_msgs.msg import PoseArray
from node_drivers import CAMERA_HZ, FAULT_CYCLE, BusyArm, Scene, memory_mb

from picking_perception.simulation import WORLD_FRAME
from picking_perception.simulation.rig.rig import Rig
from picking_perception.sources.decoding import stamp_of

STALE = 0.5
MOST_GROWTH = 0.05
KILL_AT, RESTART_AT, MEASURE_AT = 45, 47, 58
"""Seconds into each cycle."""
MOST_OUTAGE = 10.0


@dataclass
class Watch:
    """What an arm that listens to ~/targets would have been told."""

    scene: Scene
    answers: int = 0
    stale: int = 0
    oldest: float = 0.0
    """The greatest age of targets as they came."""
    longest_standing: float = 0.0
    """The longest time for which targets were neither replaced nor withdrawn."""
    longest_outage: float = 0.0
    errors: list[np.ndarray] = field(default_factory=list)
    _offered_ns: int | None = None
    _is_standing: bool = False

    def hear(self, message):
        now_ns = time.time_ns()
        self.check(now_ns)
        self._is_standing = bool(message.poses)
        if message.poses:
            self.answers, self._offered_ns = self.answers + 1, now_ns
            # The stamp is on one side or the other of a jump in time.
            stamps = (self.scene.stamp(now_ns - round(ago * 1e9)) + ago * 1e9 for ago in (0, STALE))
            age = min(abs(stamp - stamp_of(message)) for stamp in stamps) / 1e9
            self.oldest, self.stale = max(self.oldest, age), self.stale + (age > STALE)
            centers = np.array([[p.position.x, p.position.y, p.position.z] for p in message.poses])
            self.errors.append(np.linalg.norm(centers[:, None] - self.scene.fruit, axis=2).min(1))

    def check(self, now_ns):
        if self._offered_ns:
            since = (now_ns - self._offered_ns) / 1e9
            self.longest_outage = max(self.longest_outage, since)
            if self._is_standing:
                self.longest_standing = max(self.longest_standing, since)
                self.stale += since > STALE


def soak(rig, watch, cycles, node_options):
    """Returns the node's memory near the end of each cycle. Raises if the node ends."""
    scene, folder, memory = watch.scene, rig.enter_context(tempfile.TemporaryDirectory()), []

    def wait_for(seconds):
        end_ns = scene.start_ns + seconds * 1e9
        rig.wait_until(lambda: time.time_ns() > end_ns, "the end", seconds=2 * FAULT_CYCLE)

    rig.node.create_subscription(PoseArray, "/picking_perception/targets", watch.hear, 100)
    camera, _ = (scene.start(rig, folder, driver) for driver in ("camera", "robot"))
    options = f"--set=target_frame={WORLD_FRAME}", f"--set=pick_log={folder}/log", *node_options
    arm = BusyArm(rig.node)
    node = rig.start_node(*options, "--ros-args", "-p", "use_sim_time:=true")
    for cycle in range(cycles):
        wait_for(cycle * FAULT_CYCLE + KILL_AT)
        camera.kill()
        wait_for(cycle * FAULT_CYCLE + RESTART_AT)
        camera = scene.start(rig, folder, "camera")
        wait_for(cycle * FAULT_CYCLE + MEASURE_AT)
        memory.append(memory_mb(node))
        print(
            f"minute {cycle + 1}: {memory[-1]:.0f} MB, {watch.stale} stale, {arm.claims} claims",
            flush=True,
        )
    watch.check(time.time_ns())
    return memory


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("node_options", nargs="*")
    args = parser.parse_args()
    watch = Watch(Scene.render(848, 480, faulty=True))
    with Rig() as rig:
        memory = soak(rig, watch, args.minutes, args.node_options)
    growth, errors = memory[-1] / memory[0] - 1, np.concatenate([[], *watch.errors])
    print(f"frames with targets: {watch.answers} of {args.minutes * 60 * CAMERA_HZ}")
    print(
        f"targets within 10 mm of a fruit's centre: {np.mean(errors < 0.01):.1%} of {len(errors)}"
    )
    print(f"stale targets: {watch.stale}; the oldest came after {watch.oldest:.3f} s")
    print(f"targets were replaced or withdrawn within {watch.longest_standing:.3f} s")
    print(f"longest time without targets: {watch.longest_outage:.1f} s")
    print(f"memory: {memory[0]:.0f} MB in the first minute, {growth:+.1%} in the last")
    has_resumed = watch.answers and watch.longest_outage < MOST_OUTAGE
    sys.exit(0 if has_resumed and not watch.stale and growth < MOST_GROWTH else "FAILED")


if __name__ == "__main__":
    main()
