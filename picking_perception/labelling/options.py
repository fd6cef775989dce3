"""What a labelling job is asked to do. This file needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from picking_perception.core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class LabellingOptions:
    """Each field is the `label` option of the same name."""

    photos: Path
    examples: Path
    out: Path
    start_from: str = "apple"
    steps: int = 450
    min_score: float = 0.4
    shape: Literal["sphere", "pear", "cluster"] | None = None
    sam: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise InputError("--steps must be above 0")
        if not 0 < self.min_score < 1:
            raise InputError("--min-score must be between 0 and 1")
        if self.seed < 0:
            raise InputError("--seed must be 0 or more")
