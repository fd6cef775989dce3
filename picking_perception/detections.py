"""The fruit found in one image, in 2D."""

from dataclasses import dataclass, replace

import numpy as np

from picking_perception.arrays import Array, Bools, Floats, Ints
from picking_perception.errors import InputError


@dataclass(frozen=True)
class Detections:
    """Boxes in source pixels, measured from the image's top left corner."""

    boxes: Floats
    """(n, 4): x1, y1, x2, y2."""
    scores: Floats
    classes: Ints
    """Indices into the crop's classes, from 0."""
    masks: Bools | None = None
    """(n, m, m): each mask is a small grid stretched over its own box."""
    box_looseness: float = 1.0
    """How many times wider these boxes run than the visible fruit. Given boxes are tight: 1."""

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.boxes.shape != (count, 4) or self.classes.shape != (count,):
            raise InputError(
                f"expected {count} boxes and classes for {count} scores, "
                f"found shapes {self.boxes.shape} and {self.classes.shape}"
            )
        if self.masks is not None and len(self.masks) != count:
            raise InputError(f"expected {count} masks, found {len(self.masks)}")
        if not np.isfinite(self.boxes).all() or (self.boxes[:, 2:] < self.boxes[:, :2]).any():
            raise InputError("a box is not finite, or has a negative width or height")

    @classmethod
    def empty(cls) -> "Detections":
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array | slice) -> "Detections":
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            classes=self.classes[rows],
            masks=None if self.masks is None else self.masks[rows],
        )


def box_iou(first: Floats, second: Floats) -> Floats:
    """Intersection over union of every box of `first` (rows) with every box of `second`."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    shared = np.maximum(high - low, 0).prod(axis=2)
    first_area, second_area = ((b[:, 2:] - b[:, :2]).prod(axis=1) for b in (first, second))
    return np.asarray(shared / np.maximum(first_area[:, None] + second_area - shared, 1e-9))
