"""Labelled images, whatever format they were read from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.errors import InputError


@dataclass(frozen=True)
class Instance:
    """One labelled object, in pixels of the upright image."""

    label: str
    box: tuple[float, float, float, float]
    outline: Any = None
    """A COCO segmentation: a list of flat polygons, or a run-length mask."""
    crowd: bool = False
    """A region of many objects, in which detections are neither right nor wrong."""

    @classmethod
    def from_polygon(cls, label: str, points: Floats) -> "Instance":
        (x1, y1), (x2, y2) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return cls(label, (x1, y1, x2, y2), [points.ravel().tolist()] if len(points) > 2 else None)


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    width: int
    height: int
    instances: tuple[Instance, ...]
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def boxes(self) -> Floats:
        return np.array([instance.box for instance in self.instances], float).reshape(-1, 4)


@dataclass(frozen=True)
class Labels:
    """What one label file or folder holds. `classes` may name classes that no image shows."""

    images: Sequence[LabelledImage]
    classes: Sequence[str] = ()
    credit: str = ""


@dataclass(frozen=True)
class DataSet:
    """Labelled images. `val` is empty where the labels came with no split."""

    classes: tuple[str, ...]
    train: tuple[LabelledImage, ...]
    val: tuple[LabelledImage, ...]
    credit: str = ""


def inside_image(instances: Iterable[Instance], width: int, height: int) -> tuple[Instance, ...]:
    """Instances with corners put in order and overhangs cut off. Stray clicks are dropped."""
    kept = []
    for instance in instances:
        if not instance.label.strip():
            raise InputError(f"the object at {instance.box} has no class name")
        corners = np.sort(np.array(instance.box, float).reshape(2, 2), axis=0)
        if not np.isfinite(corners).all():
            raise InputError(f"a box of '{instance.label}' is not a number: {instance.box}")
        if (corners[0] > (width, height)).any() or (corners[1] < 0).any():
            raise InputError(
                f"a box of '{instance.label}' at {instance.box} lies outside its "
                f"{width}x{height} image: was the image resized after labelling?"
            )
        x1, y1, x2, y2 = corners.clip(0, (width, height)).ravel().tolist()
        if x2 > x1 and y2 > y1:
            label = instance.label.strip()
            kept.append(Instance(label, (x1, y1, x2, y2), instance.outline, instance.crowd))
    return tuple(kept)
