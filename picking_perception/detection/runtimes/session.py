"""What every runtime offers: a buffer to paint the image into, and named arrays back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.detection.resize import Size


@dataclass(frozen=True)
class Job:
    """A graph to be made ready."""

    graph: bytes
    folder: Path | None
    """The model's folder, for a runtime that reads weights instead of the graph."""
    size: Size
    precision: str
    threads: int
    on_progress: Callable[[str], None]


class Session:
    """A graph that is ready to run. Runtimes raise InferenceError, with the cure, if it is not."""

    def __init__(self, job: Job) -> None:
        self.input: Array = np.zeros((1, job.size[1], job.size[0], 3), np.uint8)

    def run(self) -> Mapping[str, Array]:
        """The outputs for `input`. They may be overwritten by the next run."""
        raise NotImplementedError

    def close(self) -> None:
        """Frees what garbage collection would not."""
