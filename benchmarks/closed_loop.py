"""Picks a simulated row with examples/pick_client.py, the real node and the shipped model.

    python -m benchmarks.closed_loop --mount wrist

The platform passes once, driving on 3 cm whenever a claim is refused. The camera sees the
gripper, the fruit in it and the bin. A grip holds only within 10 mm, and one in ten fails even so.
"""

import argparse
import json
import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from rclpy.node import Node

from examples.pick_client import STANDOFF, Picker, Target
from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.arrays import Floats, Pose
from picking_perception.core.geometry import unit
from picking_perception.evaluation.spatial import TOLERANCE, approach_collides
from picking_perception.settings import Settings
from picking_perception.simulation import WORLD_FRAME, Orchard, SimulatedCamera, View, grow_orchard
from picking_perception.simulation.demo import FRAME_PERIOD_NS, START_NS, STEP
from picking_perception.simulation.rig.rig import Rig
from picking_perception.simulation.rig.stepped_node import SteppedNode
from picking_perception.simulation.robot import BASE_FRAME, BIN_PLACES, KEEP_OUT, Robot, tool_pose

RUN_UP = 0.3
"""Metres driven before the row, and after it."""
CLEAR_VIEW = 0.75
"""A fruit has been in clear view once this much of it showed, while it was within reach."""
FAILURE_RATE = 0.1
NO_PLAN_RATE = 0.03


@dataclass(frozen=True)
class Attempt:
    fruit_id: int
    error_at_claim: float
    error: float
    was_picked_before: bool
    collides: bool


class SimulatedArm:
    """The `Arm` of the example client. Time passes only in `look`, a frame at a time."""

    def __init__(
        self, node: SteppedNode, settings: Settings, robot: Robot, orchard: Orchard, seed: int
    ):
        self._node, self._settings, self.robot = node, settings, robot
        self.grown = self.on_tree = orchard
        self.attempts: list[Attempt] = []
        self.picked: list[int] = []
        self.clear: set[int] = set()
        self.accessible: set[int] = set()
        """Those of `clear` to which some allowed approach was free, in the true scene."""
        self.last_status: dict[int, str] = {}
        self._camera, self._rng = SimulatedCamera(seed), np.random.default_rng([seed, 2])
        self._tool, self._stamp_ns = robot.home, START_NS
        self._held: int | None = None
        self._error_at_claim = 0.0
        self._blocked: set[int] = set()
        node.warm_up(self._view().frame)

    def look(self, frames: int = 1) -> None:
        for _ in range(frames):
            view = self._view()
            self._stamp_ns += FRAME_PERIOD_NS
            for sighting in self._node.answer(view.frame).sightings:
                fruit_id, error = self._nearest(sighting.center)
                if error < 0.04 and sighting.status.value != "out_of_reach":
                    self.last_status[fruit_id] = sighting.status.value
            self._note_clear_fruit(view)

    def drive_on(self) -> None:
        self.robot = replace(self.robot, x=self.robot.x + STEP)
        self._tool = self.robot.home
        self._blocked.clear()
        self.look()

    def move_near(self, target: Target, gap: float) -> bool:
        if self._rng.random() < NO_PLAN_RATE:
            return False
        self._error_at_claim = self._nearest(np.array(target.center))[1]
        self._move(tool_pose(np.array(target.tip(gap)), np.array(target.approach)), frames=3)
        self.look()
        return True

    def approach(self, target: Target) -> bool:
        tip, direction = np.array(target.tip(0)), np.array(target.approach)
        self._move(tool_pose(tip, direction), frames=2)
        fruit_id, error = self._nearest(np.array(target.center))
        in_bin = np.linalg.norm(self._bin_places() - target.center, axis=1).min() < 0.08
        in_old_place = fruit_id in self.picked and error < self.grown.fruit.diameters[fruit_id]
        again = bool(in_old_place or in_bin)
        collides = self._collides(fruit_id, tip, direction)
        self.attempts.append(Attempt(fruit_id, self._error_at_claim, error, again, collides))
        return True

    def harvest(self) -> bool:
        attempt = self.attempts[-1]
        slips = self._rng.random() < FAILURE_RATE
        if attempt.error > TOLERANCE or attempt.was_picked_before or slips:
            return False
        self._held = attempt.fruit_id
        self.picked.append(attempt.fruit_id)
        self.on_tree = self.on_tree.without(attempt.fruit_id)
        self._blocked.clear()
        return True

    def withdraw(self) -> None:
        if not np.array_equal(self._tool, self.robot.home):
            self._move(tool_pose(self._ahead(-STANDOFF), self._tool[:3, 2]), frames=1)
            self._move(self.robot.home, frames=3)
        self._held = None
        self.look()

    def _move(self, goal: Pose, frames: int) -> None:
        for pose in np.linspace(self._tool, goal, frames + 1)[1:]:
            self._tool = tool_pose(pose[:3, 3], pose[:3, 2])
            self.look()
        self._tool = goal

    def _ahead(self, distance: float) -> Floats:
        return self._tool[:3, 3] + distance * self._tool[:3, 2]

    def _bin_places(self) -> Floats:
        return self.robot.world_from_base[:3, 3] + BIN_PLACES

    def _view(self) -> View:
        """Picked fruit are in the gripper, on top of the bin, or buried in it."""
        scene, binned = self.grown, [i for i in self.picked if i != self._held]
        for number, fruit_id in enumerate(binned):
            place = self._bin_places()[number % len(BIN_PLACES)]
            on_top = number >= len(binned) - len(BIN_PLACES)
            scene = scene.with_fruit_at(fruit_id, place) if on_top else scene.without(fruit_id)
        if self._held is not None:
            radius = self.grown.fruit.diameters[self._held] / 2
            scene = scene.with_fruit_at(self._held, self._ahead(radius))
        return self.robot.view(self._camera, scene, self._tool, self._stamp_ns)

    def _nearest(self, center: Floats) -> tuple[int, float]:
        """Among the places where fruit grew, picked or not."""
        distances = np.linalg.norm(self.grown.fruit.centers - center, axis=1)
        return int(distances.argmin()), float(distances.min())

    def _collides(self, fruit_id: int, tip: Floats, direction: Floats) -> bool:
        gripper = self._settings.gripper_radius, self._settings.gripper_length
        return approach_collides(self.on_tree, fruit_id, tip, direction, *gripper)

    def _note_clear_fruit(self, view: View) -> None:
        truth = view.truth
        reach = np.linalg.norm(truth.centers - self.robot.world_from_base[:3, 3], axis=1)
        hanging = ~np.isin(truth.ids, self.picked)
        clear = truth.select(
            (truth.visible >= CLEAR_VIEW) & (reach <= self._settings.max_reach) & hanging
        )
        self.clear.update(clear.ids.tolist())
        eye = view.frame.poses[WORLD_FRAME][:3, 3]
        for fruit_id, center, size in zip(
            clear.ids.tolist(), clear.centers, clear.diameters, strict=True
        ):
            if fruit_id not in self.accessible | self._blocked:
                ways = _cone(unit(center - eye), self._settings.approach_cone)
                blocked = all(
                    self._collides(fruit_id, center - way * size / 2, way) for way in ways
                )
                (self._blocked if blocked else self.accessible).add(fruit_id)


def _cone(axis: Floats, half_angle: float) -> Floats:
    """The axis, and two rings of directions around it."""
    turns = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    ring = np.stack([np.cos(turns), np.sin(turns)], axis=1) @ tool_pose(axis, axis)[:3, :2].T
    rings = [axis * np.cos(tilt) + ring * np.sin(tilt) for tilt in (half_angle / 2, half_angle)]
    return np.concatenate([axis[None], *rings])


def pick_row(settings: Settings, mount: str, seed: int, length: float) -> SimulatedArm:
    settings = replace(settings, target_frame=WORLD_FRAME, arm_frame=BASE_FRAME, keep_out=KEEP_OUT)
    orchard = grow_orchard(seed, length=length)
    with Rig() as rig:
        node = SteppedNode(rig, settings, pictures=False)
        arm = SimulatedArm(node, settings, Robot(mount, -RUN_UP), orchard, seed)
        client_node = Node("picker", context=rig.node.context)
        rig.callback(client_node.destroy_node)
        picker = Picker(client_node, arm)
        while arm.robot.x < length + RUN_UP and len(arm.attempts) < 5 * len(orchard.fruit):
            claimed, _ = picker.pick_one()
            if not claimed:
                arm.drive_on()
    for attempt in arm.attempts:
        if attempt.error > TOLERANCE or attempt.was_picked_before or attempt.collides:
            print(f"seed {seed}: {attempt}", file=sys.stderr)
    return arm


def score(rows: list[SimulatedArm]) -> dict[str, object]:
    attempts = [attempt for arm in rows for attempt in arm.attempts]
    left = [
        arm.last_status.get(i, "never located") for arm in rows for i in arm.clear - set(arm.picked)
    ]
    return {
        "fruit": sum(len(arm.grown.fruit) for arm in rows),
        "picked": sum(len(arm.picked) for arm in rows),
        "clear": sum(len(arm.clear) for arm in rows),
        "clear_picked": sum(len(arm.clear.intersection(arm.picked)) for arm in rows),
        "accessible": sum(len(arm.accessible) for arm in rows),
        "accessible_picked": sum(len(arm.accessible.intersection(arm.picked)) for arm in rows),
        "clear_left_as": dict(Counter(left).most_common()),
        "attempts": len(attempts),
        "within_10_mm": sum(attempt.error <= TOLERANCE for attempt in attempts),
        "median_error_mm": _median_mm([attempt.error for attempt in attempts]),
        "median_error_at_claim_mm": _median_mm([attempt.error_at_claim for attempt in attempts]),
        "attempts_after_picking": sum(attempt.was_picked_before for attempt in attempts),
        "collisions": sum(attempt.collides for attempt in attempts),
    }


def _median_mm(errors: list[float]) -> float | None:
    return round(1000 * float(np.median(errors)), 1) if errors else None


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_settings_options(parser)
    parser.add_argument("--mount", choices=("base", "wrist"), default="base")
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12], help="A row for each.")
    parser.add_argument("--length", type=float, default=2.0, help="Of each row, in metres.")
    args = parser.parse_args()
    rows = [pick_row(settings_from(args), args.mount, seed, args.length) for seed in args.seeds]
    print(json.dumps(score(rows), indent=2))


if __name__ == "__main__":
    main()
