"""The fruit found in one image, in 2D."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints
from picking_perception.core.errors import InputError
from picking_perception.core.scene import SceneMap

SAME_FRUIT_IOU = 0.5
_ROWS_AT_ONCE = 128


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
    scene: SceneMap | None = None
    """Of the whole image. With none, nothing is known to be a leaf."""
    given: bool = False
    """The user gave these boxes, so they are the crop whatever their scores and the picture say."""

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

    @classmethod
    def of_all(cls, parts: Sequence["Detections"]) -> "Detections":
        """The rows of one model's results, end to end."""
        masks = [part.masks for part in parts if part.masks is not None]
        return replace(
            parts[0],
            boxes=np.concatenate([part.boxes for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            classes=np.concatenate([part.classes for part in parts]),
            masks=np.concatenate(masks) if masks else None,
        )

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
    # A side at a time: NumPy is several times slower on a last axis of two.
    (x1, y1, x2, y2), (left, top, right, bottom) = first.T[..., None], second.T.copy()
    shared = np.maximum(np.minimum(x2, right) - np.maximum(x1, left), 0)
    shared *= np.maximum(np.minimum(y2, bottom) - np.maximum(y1, top), 0)
    either = box_areas(first)[:, None] + box_areas(second) - shared
    return np.asarray(shared / np.maximum(either, 1e-9))


def overlapping_pairs(boxes: Floats, *, least_iou: float = 0.0) -> tuple[Ints, Ints, Floats]:
    """The rows of each two boxes that overlap, in both orders, and the area that they share.

    Unlike `box_iou` it makes no matrix of all pairs, so it suits a photo of many thousand fruit.
    """
    pairs = [np.empty((2, 0), np.intp)]
    from_left = boxes[:, 0].argsort()
    for start in range(0, len(boxes), _ROWS_AT_ONCE):
        rows = from_left[start : start + _ROWS_AT_ONCE]
        strip = boxes[rows]
        near = np.flatnonzero((boxes[:, 2] > strip[0, 0]) & (boxes[:, 0] < strip[:, 2].max()))
        row, column = np.nonzero(box_iou(strip, boxes[near]) > least_iou)
        pairs.append(np.stack([rows[row], near[column]]))
    first, second = np.hstack(pairs)
    low = np.maximum(boxes[first, :2], boxes[second, :2])
    return first, second, (np.minimum(boxes[first, 2:], boxes[second, 2:]) - low).prod(axis=1)


def box_areas(boxes: Floats) -> Floats:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def box_offsets(boxes: Floats, hosts: Floats) -> Floats:
    """How far each box's middle is from its host's, where 1 is the rim of a round host."""
    apart = boxes[:, :2] + boxes[:, 2:] - hosts[:, :2] - hosts[:, 2:]
    return np.asarray(np.linalg.norm(apart / (hosts[:, 2:] - hosts[:, :2]), axis=1))
