"""A picking robot as its own camera sees it: a gripper, a forearm and a bin."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from picking_perception.core.arrays import Floats, Pose
from picking_perception.core.geometry import unit
from picking_perception.simulation.growth import CANOPY_HEIGHT
from picking_perception.simulation.orchard import Block, Orchard
from picking_perception.simulation.view import SimulatedCamera, View, facing_row

BASE_FRAME, TOOL_FRAME = "base_link", "tool0"
KEEP_OUT = (
    f"{TOOL_FRAME} -0.05 -0.05 -0.45 0.05 0.05 0.05",
    f"{BASE_FRAME} -0.33 0.15 -0.2 -0.01 0.33 0.05",
)
"""The node's `keep_out` for this robot: the gripper with a fruit in it, and the bin."""
BIN_PLACES = np.array([[-0.26, 0.24, -0.01], [-0.17, 0.25, -0.01], [-0.08, 0.24, -0.01]])
"""In the base's frame: where the top fruit of the heap lie."""

_BASE = np.array([0.0, 0.1, CANOPY_HEIGHT - 0.11])
_TOOL_PARTS = (
    ((0, 0, -0.015), (0.045, 0.045, 0.03), (200, 60, 40)),
    ((0, 0, -0.09), (0.03, 0.03, 0.12), (60, 62, 66)),
    ((0, 0, -0.275), (0.06, 0.06, 0.25), (190, 194, 200)),
)
_BIN = ((-0.17, 0.24, -0.1), (0.3, 0.14, 0.17), (50, 80, 150))
_TOOL_FROM_WRIST_CAMERA = np.array(
    [[0, -1, 0, 0.07], [1, 0, 0, 0], [0, 0, 1, -0.2], [0, 0, 0, 1.0]]
)


def tool_pose(tip: Floats, approach: Floats) -> Pose:
    """`world_from_tool`, with +Z along the approach and +X as near to up as that allows."""
    y = unit(np.cross(approach, (0.0, 0.0, 1.0)))
    pose = _shift(tip)
    pose[:3, :3] = np.stack([np.cross(y, unit(approach)), y, unit(approach)], axis=1)
    return pose


@dataclass(frozen=True)
class Robot:
    """The base stands in the lane at `x`. The camera is on the base or on the wrist."""

    mount: Literal["base", "wrist"]
    x: float

    @property
    def world_from_base(self) -> Pose:
        return _shift(_BASE + np.array([self.x, 0, 0]))

    @property
    def home(self) -> Pose:
        """The tool's pose between picks. The camera is then in the lane, and sees the gripper."""
        if self.mount == "wrist":
            return np.asarray(facing_row(self.x) @ np.linalg.inv(_TOOL_FROM_WRIST_CAMERA))
        return tool_pose(np.array([self.x + 0.15, 0.27, CANOPY_HEIGHT - 0.09]), np.eye(3)[1])

    def posed(self, orchard: Orchard, world_from_tool: Pose) -> tuple[Orchard, Pose]:
        """The orchard with the robot in it, and `world_from_camera`."""
        parts = [(world_from_tool, part) for part in _TOOL_PARTS] + [(self.world_from_base, _BIN)]
        blocks = tuple(
            Block(pose @ _shift(np.array(at)), size, color) for pose, (at, size, color) in parts
        )
        on_wrist = self.mount == "wrist"
        eye = world_from_tool @ _TOOL_FROM_WRIST_CAMERA if on_wrist else facing_row(self.x)
        return replace(orchard, blocks=blocks), eye

    def view(
        self,
        camera: SimulatedCamera,
        orchard: Orchard,
        world_from_tool: Pose,
        stamp_ns: int,
        *,
        depth_of: tuple[Orchard, Pose] | None = None,
    ) -> View:
        """A shot with the robot in it, whose frame has the poses of the base and the tool too."""
        scene, eye = self.posed(orchard, world_from_tool)
        view = camera.view(scene, eye, stamp_ns, depth_of=depth_of)
        own = {BASE_FRAME: self.world_from_base, TOOL_FRAME: world_from_tool}
        poses = {name: np.linalg.inv(pose) @ eye for name, pose in own.items()}
        return replace(view, frame=replace(view.frame, poses={**view.frame.poses, **poses}))


def _shift(offset: Floats) -> Pose:
    pose = np.eye(4)
    pose[:3, 3] = offset
    return pose
