"""The stored result that a runtime must reproduce before its boxes may move an arm."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from picking_perception.core.arrays import Array, Image
from picking_perception.core.detections import Detections, box_iou
from picking_perception.core.errors import InferenceError, InputError, ModelError
from picking_perception.core.files import whole_file
from picking_perception.detection.resize import Size
from picking_perception.sources.images import read_image

IMAGE_FILE, RESULT_FILE = "reference.jpg", "reference.json"
WRONG_RESULTS = "its results are wrong"
_BEST_ROWS, _MASK_SAMPLES = 12, 6
_TOLERANCES = {"fp32": (0.02, 0.85), "fp16": (0.05, 0.8), "int8": (0.2, 0.7)}
"""The most that a score may differ, and the least that a box must overlap."""


@dataclass(frozen=True)
class Reference:
    """An image, and the best boxes in it at one input size, in the network's pixels."""

    image: Image
    size: Size
    best: Detections

    @classmethod
    def of(cls, image: Image, size: Size, detections: Detections) -> "Reference":
        return cls(image, size, detections[:_BEST_ROWS])

    @property
    def min_score(self) -> float:
        """Low enough that no tolerance takes a box out of the result."""
        return float(self.best.scores.min()) / 4

    def check(self, found: Detections, precision: str) -> None:
        most_drift, least_overlap = _TOLERANCES[precision]
        overlaps = box_iou(self.best.boxes, found.boxes) >= least_overlap
        alike = abs(self.best.scores[:, None] - found.scores) <= most_drift
        if self.best.masks is not None and found.masks is not None:
            agreeing = _samples(self.best)[:, None] == _samples(found)
            alike &= agreeing.mean(axis=2) >= least_overlap
        same = (overlaps & alike & (self.best.classes[:, None] == found.classes)).any(axis=1)
        extra = (found.scores > self.best.scores.min() + most_drift).sum() - len(self.best)
        # Rounding can swap two near-equal neighbours; a broken runtime gets most of them wrong.
        if same.mean() < 0.8 or extra > 2:
            raise InferenceError(
                f"{WRONG_RESULTS}: it reproduces {same.sum()} of the model's "
                f"{len(same)} reference boxes" + (f" and invents {extra}" if extra > 0 else "")
            )


def _samples(found: Detections) -> Array:
    """Each mask at a few points, which is all that is stored of it."""
    if found.masks is None:
        return np.empty((len(found), 0))
    step = found.masks.shape[1] // _MASK_SAMPLES
    return found.masks[:, step // 2 :: step, step // 2 :: step].reshape(-1, _MASK_SAMPLES**2)


def write_references(folder: Path, references: list[Reference]) -> None:
    results = {}
    for reference in references:
        best = reference.best
        rows = np.column_stack([best.boxes.round(2), best.scores.round(5), best.classes])
        masks = _samples(best).astype(int).tolist()
        results["{}x{}".format(*reference.size)] = [
            row + mask for row, mask in zip(rows.tolist(), masks, strict=True)
        ]
    with whole_file(folder / RESULT_FILE) as partial:
        partial.write_text(json.dumps(results) + "\n")


def read_reference(folder: Path, size: Size) -> Reference:
    name = "{}x{}".format(*size)
    try:
        rows = np.array(json.loads((folder / RESULT_FILE).read_bytes())[name], float)
        masks = rows[:, 6:].reshape(-1, _MASK_SAMPLES, _MASK_SAMPLES) > 0
        best = Detections(
            rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), masks if len(masks) else None
        )
        return Reference(read_image(folder / IMAGE_FILE), size, best)
    except KeyError as error:
        raise ModelError(
            f"{folder / RESULT_FILE} has no result at {name}: restore input_sizes in "
            "model.yaml, or choose the size with train --size"
        ) from error
    except (OSError, ValueError, TypeError, IndexError, InputError) as error:
        raise ModelError(f"{folder} has no usable reference result: {error}") from error
