"""The fruit of one frame, in 3D, each with the reason why it can or cannot be picked."""

from dataclasses import dataclass
from enum import Enum

from picking_perception.arrays import Floats, Ints
from picking_perception.detections import Detections


class Status(str, Enum):
    PICKABLE = "pickable"
    UNRIPE = "unripe"
    DEFECTIVE = "defective"
    OCCLUDED = "occluded"
    BLOCKED = "blocked"
    OUT_OF_REACH = "out_of_reach"
    UNCERTAIN = "uncertain"
    NO_DEPTH = "no_depth"
    UNCONFIRMED = "unconfirmed"
    CLAIMED = "claimed"
    PICKED = "picked"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Targets:
    """Every fruit seen in a frame, best first. Rows of fruit with no 3D estimate hold NaN."""

    stamp_ns: int | None
    frame_id: str
    """The coordinate frame of all points and directions."""
    detections: Detections
    labels: tuple[str, ...]
    """Each fruit's class name."""
    ids: Ints
    statuses: tuple[Status, ...]
    centers: Floats
    surfaces: Floats
    """Where the approach meets the skin."""
    diameters: Floats
    covariances: Floats
    """(n, 3, 3), of the centres."""
    approaches: Floats
    """Unit vectors along which the gripper travels."""
    orientations: Floats
    """Quaternions (x, y, z, w): +Z is the approach, and +X is as near to up as that allows."""
    visible: Floats
    """The share of each fruit's outline that the camera sees."""

    def __len__(self) -> int:
        return len(self.ids)
