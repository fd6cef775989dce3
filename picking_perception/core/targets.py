"""The fruit of one frame, in 3D, each with the reason why it can or cannot be picked."""

from dataclasses import dataclass, fields, replace

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints
from picking_perception.core.detections import Detections
from picking_perception.core.reasons import Reason, Status, status_of
from picking_perception.core.spheres import Spheres


@dataclass(frozen=True, kw_only=True)
class Targets:
    """Every fruit seen in a frame, best first. Rows of fruit with no 3D estimate hold NaN."""

    stamp_ns: int | None
    frame_id: str
    """The coordinate frame of all points and directions."""
    fault: str | None = None
    """Why the frame is not trusted, with the cure. Then no fruit is pickable."""
    in_3d: bool = True
    """False for a frame that has no depth image."""
    detections: Detections
    labels: tuple[str, ...]
    """Each fruit's class name."""
    ids: Ints
    reasons: tuple[Reason | None, ...]
    """None for a fruit that is pickable."""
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
    cut_points: Floats | None = None
    """Where to cut the stalk, for crops that hang in clusters."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def statuses(self) -> tuple[Status, ...]:
        return tuple(map(status_of, self.reasons))

    @property
    def spheres(self) -> Spheres:
        return Spheres(self.centers, self.diameters / 2)

    def withheld(self, fault: str | None) -> "Targets":
        """With a fault, the same fruit with none on offer."""
        if not fault:
            return self
        return replace(
            self, fault=fault, reasons=tuple(r or Reason.UNTRUSTED for r in self.reasons)
        )

    def __getitem__(self, rows: Array | slice) -> "Targets":
        chosen = np.arange(len(self))[rows]
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, column in columns.items():
            if isinstance(column, tuple):
                columns[name] = tuple(column[row] for row in chosen)
            elif isinstance(column, np.ndarray | Detections):
                columns[name] = column[chosen]
        return Targets(**columns)


@dataclass(frozen=True, kw_only=True)
class Census:
    """The distinct fruit seen so far, in order of id."""

    ids: Ints
    centers: Floats
    diameters: Floats
    statuses: tuple[Status, ...]
    """How each pick ended, or else the best status that the fruit has had."""
    unlisted: int = 0
    """Further fruit that were counted, but whose details were let go to bound memory."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def count(self) -> int:
        return len(self) + self.unlisted
