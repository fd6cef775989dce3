"""What the Python API gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

from picking_perception.core.arrays import Image
from picking_perception.core.frame import Frame
from picking_perception.core.targets import Targets
from picking_perception.reporting.annotate import annotate_targets
from picking_perception.reporting.records import frame_record


@dataclass(frozen=True, kw_only=True)
class Target:
    """One fruit, with the keys and values of `replay --jsonl`. With no depth, its 3D is None."""

    id: int
    label: str
    score: float
    box: list[float]
    center: list[float] | None
    surface: list[float] | None
    diameter: float | None
    covariance: list[float] | None
    approach: list[float] | None
    orientation: list[float] | None
    visible: float | None
    status: str
    reason: str | None
    cut_point: list[float] | None = None


@dataclass(frozen=True)
class Claim:
    """A live claim, as it stood when it was asked about."""

    id: str
    target: Target
    """As last refined."""
    reason: str | None
    """Why the arm must not go on, if it must not."""
    seconds_left: float


class Result(Sequence[Target]):
    """Every fruit of one frame, best first."""

    def __init__(self, frame: Frame, targets: Targets, warnings: tuple[str, ...]) -> None:
        record = frame_record(frame.index, targets)
        self.ready: bool = record["ready"]
        self.fault: str | None = record["fault"]
        """Why the frame is not trusted, with the cure. Then no fruit is pickable."""
        self.stamp: float | None = record["stamp"]
        self.frame_id: str = record["frame_id"]
        self.warnings = warnings
        self._frame, self._targets = frame, targets
        self._fruit = [Target(**fruit) for fruit in record["targets"]]

    @property
    def pickable(self) -> list[Target]:
        return [target for target in self._fruit if target.reason is None]

    def draw(self) -> Image:
        """A copy of the RGB image with each fruit's size, status and approach."""
        return annotate_targets(self._frame, self._targets)

    @overload
    def __getitem__(self, index: int) -> Target: ...
    @overload
    def __getitem__(self, index: slice) -> list[Target]: ...
    def __getitem__(self, index: int | slice) -> Target | list[Target]:
        return self._fruit[index]

    def __len__(self) -> int:
        return len(self._fruit)

    def __repr__(self) -> str:
        state = self.fault or f"{len(self.pickable)} pickable"
        return f"<{len(self)} fruit in {self.frame_id}: {state}>"
