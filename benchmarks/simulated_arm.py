"""The `Arm` of the example client, in a simulated orchard, with the truth of each attempt."""

from dataclasses import dataclass, replace

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray

from examples.pick_client import STANDOFF, Target
from picking_perception.core.arrays import Floats, Pose
from picking_perception.core.geometry import unit
from picking_perception.evaluation.spatial import TOLERANCE, approach_collides
from picking_perception.settings import Settings
from picking_perception.simulation import WORLD_FRAME, Orchard, SimulatedCamera, View
from picking_perception.simulation.demo import FRAME_PERIOD_NS, START_NS, STEP
from picking_perception.simulation.rig.rig import Rig
from picking_perception.simulation.rig.stepped_node import SteppedNode
from picking_perception.simulation.robot import BIN_PLACES, Robot, tool_pose
from picking_perception.simulation.troubles import DEPTH_LAG_NS, Intruder, Odometer, Troubles

CLEAR_VIEW = 0.75
"""A fruit has been in clear view once this much of it showed, while it was within reach."""
ON_FRUIT = 0.04
"""Metres. An attempt that is further than this from any fruit's centre is on something else."""
FAILURE_RATE = 0.1
NO_PLAN_RATE = 0.03
FRAMES_TO_STANDOFF, FRAMES_TO_CONTACT = 3, 2


@dataclass(frozen=True)
class Attempt:
    """The gripper has reached where it takes the skin to be."""

    fruit_id: int
    error: float
    """From the fruit's centre, as it is at that moment."""
    was_picked_before: bool
    collides: bool
    """With wood, wire or another fruit of the tree."""
    was_void: bool
    """~/claimed is empty, or odometry has jumped since the claim."""
    met_intruder: bool
    """One is in the path, whether or not the camera could see it."""
    was_late: bool
    """It appeared only once the gripper was at its standoff, where that covers the path."""


class SimulatedArm:
    """Time passes only in `look`, a frame at a time."""

    def __init__(
        self,
        rig: Rig,
        settings: Settings,
        robot: Robot,
        troubles: Troubles,
        seed: int,
        length: float,
        mount_error: Pose,
    ):
        """/tf gives each pose of the camera as `true_pose @ mount_error`."""
        self._mount_error = mount_error
        self._diagnostics = rig.listen("/diagnostics", DiagnosticArray)
        self._node = SteppedNode(rig, settings, pictures=False)
        self._rig, self._claimed = rig, rig.listen("~/claimed", PoseArray, keep=1)
        self._settings, self.robot, self._troubles = settings, robot, troubles
        self.grown = troubles.orchard(seed, length)
        self.attempts: list[Attempt] = []
        self.picked: list[int] = []
        self.clear: set[int] = set()
        self.accessible: set[int] = set()
        """Those of `clear` to which some allowed approach was free, in the true scene."""
        self.last_status: dict[int, str] = {}
        self.claims = self.intrusions = self.frame = 0
        self._camera = SimulatedCamera(seed, stereo=troubles.stereo)
        self._rng = np.random.default_rng([seed, 2])
        self.odometer = Odometer(np.random.default_rng([seed, 5]), jumps=troubles.jumps)
        self._tool = robot.home
        self._before = robot, self._tool
        self._held: int | None = None
        self._intruder: Intruder | None = None
        self._jumps_at_claim = 0
        self._blocked: set[int] = set()
        self._node.warm_up(self._view().frame)

    def look(self) -> None:
        self.frame += 1
        view = self._view()
        self._before = self.robot, self._tool
        frame = self.odometer.told(view).frame
        poses = {name: pose @ self._mount_error for name, pose in frame.poses.items()}
        for sighting in self._node.answer(replace(frame, poses=poses)).sightings:
            fruit_id, error = self._nearest(sighting.center - self.odometer.error)
            if error < ON_FRUIT and sighting.status.value != "out_of_reach":
                self.last_status[fruit_id] = sighting.status.value
        self._note_clear_fruit(view)

    @property
    def blame(self) -> str | None:
        """What the node first said against its calibration."""
        said = (message.status[0].message for message in self._diagnostics)
        return next((text for text in said if "picking-perception calibrate" in text), None)

    def drive_on(self) -> None:
        self.robot = replace(self.robot, x=self.robot.x + STEP)
        self._tool = self.robot.home
        self._blocked.clear()
        self.look()

    def move_near(self, target: Target, gap: float) -> bool:
        self.claims, self._jumps_at_claim = self.claims + 1, self.odometer.jumps
        if self._rng.random() < NO_PLAN_RATE:
            return False
        direction = np.array(target.approach)
        if self._troubles.intruders and not self._is_intruded:
            soon = range(self.frame + 1, self.frame + 1 + FRAMES_TO_STANDOFF + FRAMES_TO_CONTACT)
            self._intruder = Intruder.perhaps(self._rng, self._true(target.tip(0)), direction, soon)
            self.intrusions += self._intruder is not None
        goal = tool_pose(self._true(target.tip(gap)), direction)
        if not self._move(goal, FRAMES_TO_STANDOFF, target.is_clear):
            return False
        self.look()
        return True

    def approach(self, target: Target) -> bool:
        tip, direction = self._true(target.tip(0)), np.array(target.approach)
        center = self._true(target.center)
        if not self._move(tool_pose(tip, direction), FRAMES_TO_CONTACT, target.is_clear):
            return False
        fruit_id, error = self._nearest(center)
        in_bin = np.linalg.norm(self._bin_places() - center, axis=1).min() < 0.08
        in_old_place = fruit_id in self.picked and error < self.grown.fruit.diameters[fruit_id]
        self._rig.spin(0.005)
        is_void = not self._claimed[0].poses or self.odometer.jumps > self._jumps_at_claim
        tree, met = self._without_picked(self.grown.at(self._stamp_ns * 1e-9)), False
        if self._is_intruded:
            alone = replace(
                tree, fruit=tree.fruit.select(np.zeros(0, int)), branches=self._intruder.rods
            )
            met = self._collides(alone, fruit_id, tip, direction)
        is_late = met and self._intruder.frames[0] >= self.frame - FRAMES_TO_CONTACT - 1
        collides = self._collides(tree, fruit_id, tip, direction)
        was_picked = bool(in_old_place or in_bin)
        self.attempts.append(Attempt(fruit_id, error, was_picked, collides, is_void, met, is_late))
        return True

    def harvest(self) -> bool:
        attempt = self.attempts[-1]
        slips = self._rng.random() < FAILURE_RATE
        if attempt.error > TOLERANCE or attempt.was_picked_before or slips:
            return False
        self._held = attempt.fruit_id
        self.picked.append(attempt.fruit_id)
        self._blocked.clear()
        return True

    def withdraw(self) -> None:
        if not np.array_equal(self._tool, self.robot.home):
            self._move(tool_pose(self._ahead(-STANDOFF), self._tool[:3, 2]), 1)
            self._move(self.robot.home, FRAMES_TO_STANDOFF)
        self._held = None
        self.look()

    @property
    def _stamp_ns(self) -> int:
        return START_NS + self.frame * FRAME_PERIOD_NS

    @property
    def _is_intruded(self) -> bool:
        return bool(self._intruder and self.frame in self._intruder.frames)

    def _true(self, point) -> Floats:
        """A plan is made in the base's frame, so a later jump in odometry does not bend it."""
        return np.array(point) - self.odometer.error

    def _move(self, goal: Pose, frames: int, is_clear=lambda: True) -> bool:
        for pose in np.linspace(self._tool, goal, frames + 1)[1:]:
            self._tool = tool_pose(pose[:3, 3], pose[:3, 2])
            self.look()
            if not is_clear():
                return False
        self._tool = goal
        return True

    def _ahead(self, distance: float) -> Floats:
        return self._tool[:3, 3] + distance * self._tool[:3, 2]

    def _bin_places(self) -> Floats:
        return self.robot.world_from_base[:3, 3] + BIN_PLACES

    def _now(self) -> Orchard:
        scene = self.grown.at(self._stamp_ns * 1e-9)
        return self._intruder.within(scene) if self._is_intruded else scene

    def _on_tree(self) -> Orchard:
        return self._without_picked(self._now())

    def _without_picked(self, scene: Orchard) -> Orchard:
        return replace(scene, fruit=scene.fruit.select(~np.isin(scene.fruit.ids, self.picked)))

    def _view(self) -> View:
        """Picked fruit are in the gripper, on top of the bin, or buried in it."""
        scene, binned = self._now(), [i for i in self.picked if i != self._held]
        for number, fruit_id in enumerate(binned):
            place = self._bin_places()[number % len(BIN_PLACES)]
            on_top = number >= len(binned) - len(BIN_PLACES)
            scene = scene.with_fruit_at(fruit_id, place) if on_top else scene.without(fruit_id)
        if self._held is not None:
            radius = self.grown.fruit.diameters[self._held] / 2
            scene = scene.with_fruit_at(self._held, self._ahead(radius))
        earlier = None
        if self._troubles.skew:
            (robot, tool), share = self._before, -DEPTH_LAG_NS / FRAME_PERIOD_NS
            pose = self._tool + share * (tool - self._tool)
            then = replace(robot, x=self.robot.x + share * (robot.x - self.robot.x))
            earlier = then.posed(scene, tool_pose(pose[:3, 3], pose[:3, 2]))
        view = self.robot.view(self._camera, scene, self._tool, self._stamp_ns, depth_of=earlier)
        return replace(
            view, frame=replace(view.frame, depth_lag_ns=DEPTH_LAG_NS * self._troubles.skew)
        )

    def _nearest(self, center: Floats) -> tuple[int, float]:
        """Among the places where fruit grew, picked or not."""
        distances = np.linalg.norm(self._now().fruit.centers - center, axis=1)
        return int(distances.argmin()), float(distances.min())

    def _collides(self, scene: Orchard, fruit_id: int, tip: Floats, direction: Floats) -> bool:
        gripper = self._settings.gripper_radius, self._settings.gripper_length
        return approach_collides(scene, fruit_id, tip, direction, *gripper)

    def _note_clear_fruit(self, view: View) -> None:
        truth = view.truth
        reach = np.linalg.norm(truth.centers - self.robot.world_from_base[:3, 3], axis=1)
        hanging = ~np.isin(truth.ids, self.picked)
        in_reach = reach <= self._settings.greatest_reach
        clear = truth.select((truth.visible >= CLEAR_VIEW) & in_reach & hanging)
        self.clear.update(clear.ids.tolist())
        eye = view.frame.poses[WORLD_FRAME][:3, 3]
        for fruit_id, center, size in zip(
            clear.ids.tolist(), clear.centers, clear.diameters, strict=True
        ):
            if fruit_id not in self.accessible | self._blocked:
                scene, ways = (
                    self._on_tree(),
                    _cone(unit(center - eye), self._settings.approach_cone),
                )
                blocked = all(
                    self._collides(scene, fruit_id, center - way * size / 2, way) for way in ways
                )
                (self._blocked if blocked else self.accessible).add(fruit_id)


def _cone(axis: Floats, half_angle: float) -> Floats:
    """The axis, and two rings of directions around it."""
    turns = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    ring = np.stack([np.cos(turns), np.sin(turns)], axis=1) @ tool_pose(axis, axis)[:3, :2].T
    rings = [axis * np.cos(tilt) + ring * np.sin(tilt) for tilt in (half_angle / 2, half_angle)]
    return np.concatenate([axis[None], *rings])
