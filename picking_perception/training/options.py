"""What a training job is asked to do. This file needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from picking_perception.detection.card import SIZE_STEP
from picking_perception.errors import InputError

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
DEFAULT_MINUTES = 30.0
_SIZES = range(128, 2048 + 1, SIZE_STEP)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Each field is the `train` option of the same name."""

    data: Path
    out: Path
    start_from: str = ""
    backbone: str = ""
    pretrained: bool = True
    minutes: float | None = None
    steps: int | None = None
    size: int = 640
    seed: int = 0
    shape: Literal["sphere", "pear", "cluster"] | None = None
    diameter_range: tuple[float, float] | None = None
    reference_image: Path | None = None
    credit: str = ""
    licence: str = ""
    command: str = ""

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.minutes, self.steps) if budget is not None]
        if not budgets or not all(0 < budget < 1e9 for budget in budgets):
            raise InputError("--minutes and --steps must be above 0")
        if self.size not in _SIZES:
            raise InputError(
                f"--size must be a multiple of {SIZE_STEP} from {_SIZES[0]} to {_SIZES[-1]}"
            )
        if self.seed < 0:
            raise InputError("--seed must be 0 or more")
        if (
            self.diameter_range
            and not 0.001 <= self.diameter_range[0] < self.diameter_range[1] <= 1
        ):
            raise InputError("--diameter-range takes the smallest and largest width, in metres")
