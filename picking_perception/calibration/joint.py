"""The fixed joint that carries the camera in the robot's description."""

import math
from dataclasses import dataclass

from picking_perception.core.arrays import Pose
from picking_perception.core.errors import InputError
from picking_perception.sources.transforms import TransformBuffer


@dataclass(frozen=True)
class Joint:
    parent: str
    child: str
    xyz: tuple[float, ...]
    rpy: tuple[float, ...]

    @property
    def urdf(self) -> str:
        xyz, rpy = (" ".join(f"{value:.5f}" for value in part) for part in (self.xyz, self.rpy))
        return (
            f'<joint name="{self.child}_joint" type="fixed">\n'
            f'  <parent link="{self.parent}"/>\n'
            f'  <child link="{self.child}"/>\n'
            f'  <origin xyz="{xyz}" rpy="{rpy}"/>\n'
            "</joint>"
        )


@dataclass(frozen=True)
class Mounting:
    """How /tf leads from the mount frame, through the joint, to the optical frame."""

    parent: str
    child: str
    optical_frame: str
    mount_from_optical: Pose
    parent_from_mount: Pose
    optical_from_child: Pose

    @classmethod
    def on(
        cls, transforms: TransformBuffer, mount: str, optical: str, child: str | None, stamp_ns: int
    ) -> "Mounting":
        """With no `child` named, it is the driver's root frame: the driver publishes the rest."""
        mount_from_optical = transforms.lookup(mount, optical, stamp_ns)
        lineage, shared = transforms.ancestry(optical), transforms.ancestry(mount)
        movable = [name for name in lineage if name not in shared]
        if not movable:
            raise InputError(
                f"{mount!r} is the camera's own optical frame, or hangs from it: give as "
                "--mount-frame the link that the camera is fixed to"
            )
        if child is None:
            child = next((name for name in movable if name.endswith("link")), movable[-1])
        elif child not in movable:
            raise InputError(
                f"--camera-frame must lie between {mount!r} and the images: one of "
                f"{', '.join(movable)}, not {child!r}"
            )
        parent = lineage[lineage.index(child) + 1]
        return cls(
            parent=parent,
            child=child,
            optical_frame=optical,
            mount_from_optical=mount_from_optical,
            parent_from_mount=transforms.lookup(parent, mount, stamp_ns),
            optical_from_child=transforms.lookup(optical, child, stamp_ns),
        )

    def joint_for(self, mount_from_optical: Pose) -> Joint:
        """The joint that puts the optical frame there."""
        pose = self.parent_from_mount @ mount_from_optical @ self.optical_from_child
        return Joint(self.parent, self.child, tuple(pose[:3, 3].tolist()), _roll_pitch_yaw(pose))


def _roll_pitch_yaw(pose: Pose) -> tuple[float, float, float]:
    """A camera that looks along its tool is at gimbal lock, so roll is taken from what yaw left."""
    yaw = math.atan2(pose[1, 0], pose[0, 0])
    first = math.cos(yaw) * pose[0] + math.sin(yaw) * pose[1]
    second = math.cos(yaw) * pose[1] - math.sin(yaw) * pose[0]
    return math.atan2(-second[2], second[1]), math.atan2(-pose[2, 0], first[0]), yaw
