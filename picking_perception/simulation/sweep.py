"""The motion that calibrates a camera, and a camera whose calibration is wrong."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from picking_perception.core.arrays import Floats, Pose
from picking_perception.core.geometry import inverted, rigid, unit
from picking_perception.simulation.growth import CANOPY_HEIGHT
from picking_perception.simulation.orchard import WORLD_FRAME, Orchard
from picking_perception.simulation.robot import BASE_FRAME, TOOL_FRAME, Robot, tool_pose
from picking_perception.simulation.view import SimulatedCamera, View

START_NS = 1_000_000_000_000
_PERIODS = (2.3, 2.9, 3.5, 4.3, 5.1, 6.1)
"""Seconds. No two axes share one, so the motion never keeps to a line or a plane."""
_HELD_AT = np.array([0.0, 0.5, CANOPY_HEIGHT])
_HELD_APPROACH = np.array([-1.0, -0.2, 0.3])
"""The arm comes in from the side, so that it does not hide the fruit that it holds."""


@dataclass(frozen=True)
class Miscalibration:
    """How a robot is wrong about its camera. The default is not wrong at all."""

    mount_error: Pose = field(default_factory=lambda: np.eye(4))
    """/tf gives the optical frame's pose as `true_pose @ mount_error`."""
    time_offset: float = 0.0
    depth_correction: float = 1.0
    """These two are the settings that would put it right."""

    @classmethod
    def drawn(
        cls, seed: int, *, angle: float, shift: float, clock: float = 0.0, depth: float = 0.0
    ) -> "Miscalibration":
        """Errors of just these sizes, in random directions. `depth` is a share, such as 0.02."""
        rng = np.random.default_rng([seed, 5])
        axis, direction = unit(rng.normal(size=(2, 3)))
        late, long = rng.choice([-1.0, 1.0], 2).tolist()
        return cls(rigid(shift * direction, angle * axis), late * clock, 1 + long * depth)


@dataclass(frozen=True)
class Sweep:
    """The tool sways about all six axes, while the base stands.

    A camera on the wrist looks at the row. One on the base looks at a fruit in the gripper.
    """

    robot: Robot
    orchard: Orchard
    seed: int
    seconds: float = 12.0
    frame_rate: float = 6.0
    travel: tuple[float, float, float] = (0.12, 0.08, 0.08)
    """How far the tool goes to each side, along the world's axes."""
    turn: tuple[float, float, float] = (0.25, 0.4, 0.3)
    """How far it turns to each side, about those axes."""

    @property
    def target_frame(self) -> str:
        """The frame in which the fruit is still."""
        return WORLD_FRAME if self._is_on_wrist else TOOL_FRAME

    @property
    def mount_frame(self) -> str:
        return TOOL_FRAME if self._is_on_wrist else BASE_FRAME

    @property
    def times(self) -> Floats:
        """When the images are taken, in seconds from the start."""
        return np.arange(round(self.seconds * self.frame_rate)) / self.frame_rate

    @property
    def true_mount(self) -> Pose:
        """The optical frame's pose in the frame that carries it."""
        tool = self.robot.home
        carrier = tool if self._is_on_wrist else self.robot.world_from_base
        return inverted(carrier) @ self.robot.posed(self.orchard, tool)[1]

    def world_from_tool(self, seconds: float) -> Pose:
        periods, phases = self._waves
        swing = np.sin(math.tau * seconds / periods + phases)
        pose = self._middle.copy()
        move = rigid(swing[:3] * self.travel, swing[3:] * self.turn)
        pose[:3, :3] = move[:3, :3] @ pose[:3, :3]
        pose[:3, 3] += move[:3, 3]
        return pose

    def views(self, camera: SimulatedCamera) -> Iterator[View]:
        """Each image, with its true stamp."""
        for seconds in self.times.tolist():
            tool, stamp_ns = self.world_from_tool(seconds), START_NS + round(seconds * 1e9)
            scene = self.orchard.at(stamp_ns / 1e9)
            if not self._is_on_wrist:
                scene = _with_first_fruit_held(scene, tool)
            yield self.robot.view(camera, scene, tool, stamp_ns)

    @property
    def _is_on_wrist(self) -> bool:
        return self.robot.mount == "wrist"

    @cached_property
    def _middle(self) -> Pose:
        if self._is_on_wrist:
            return self.robot.home
        return tool_pose(_HELD_AT + np.array([self.robot.x, 0, 0]), _HELD_APPROACH)

    @cached_property
    def _waves(self) -> tuple[Floats, Floats]:
        rng = np.random.default_rng([self.seed, 4])
        return rng.permutation(_PERIODS), rng.uniform(0, math.tau, len(_PERIODS))


def _with_first_fruit_held(orchard: Orchard, world_from_tool: Pose) -> Orchard:
    fruit, axes = orchard.fruit, world_from_tool[:3, :3]
    rotations = fruit.rotations.copy()
    rotations[0] = axes @ rotations[0]
    center = world_from_tool[:3, 3] + axes[:, 2] * fruit.diameters[0] / 2
    turned = replace(orchard, fruit=replace(fruit, rotations=rotations))
    return turned.with_fruit_at(int(fruit.ids[0]), center)
