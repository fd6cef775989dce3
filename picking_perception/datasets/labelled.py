"""Labelled images, whatever format they were read from."""

import math
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.errors import InputError
from picking_perception.datasets.about import About

IGNORED, BACKGROUND = "__ignore__", "_background_"
"""LabelMe's names, which its converters keep, for a region of no one class and for no object."""
ORIGIN_TAG, MODEL_LABELLED = "labels", "model-labelled"
"""The tag, and its value, of an image whose labels a model drew."""
_JOINERS = "\u200c\u200d"
"""Hidden, but part of the spelling in some scripts."""


def class_name(written: object) -> str:
    """The same for all spellings that look the same: odd spaces, hidden marks, loose accents."""
    text = unicodedata.normalize("NFC", "" if written is None else str(written))
    shown = (c for c in " ".join(text.split()) if c.isprintable() or c in _JOINERS)
    return " ".join("".join(shown).split())


@dataclass(frozen=True)
class Instance:
    """One labelled object, in pixels of the upright image."""

    label: str
    box: tuple[float, float, float, float]
    outline: Any = None
    """A COCO segmentation: a list of flat polygons, or a run-length mask."""
    crowd: bool = False
    """A region of many objects, or one marked to be ignored: detections in it do not count."""

    @classmethod
    def from_polygon(cls, label: str, points: Floats) -> "Instance":
        (x1, y1), (x2, y2) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return cls(label, (x1, y1, x2, y2), [points.ravel().tolist()] if len(points) > 2 else None)

    def rotated(self, radians: float) -> "Instance":
        """The upright box round this one, once it is turned about its middle."""
        (x1, y1, x2, y2), cos, sin = self.box, abs(math.cos(radians)), abs(math.sin(radians))
        x, y, across, down = (x1 + x2) / 2, (y1 + y2) / 2, abs(x2 - x1) / 2, abs(y2 - y1) / 2
        across, down = across * cos + down * sin, across * sin + down * cos
        return replace(self, box=(x - across, y - down, x + across, y + down)) if radians else self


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

    @property
    def is_model_labelled(self) -> bool:
        return self.tags.get(ORIGIN_TAG) == MODEL_LABELLED


@dataclass(frozen=True)
class Labels:
    """What one label file holds. `classes` may name classes that no image shows."""

    file: Path
    images: Sequence[LabelledImage] = ()
    classes: Sequence[str] = ()
    about: About = About()
    split: str = "train"
    lists_images: bool = False
    """It names its empty images too, so one that it leaves out is not part of the set."""
    defect: InputError | None = None
    """Why it cannot be read. That stops only a job that needs it."""


@dataclass(frozen=True)
class DataSet:
    """Labelled images. `val` is empty where the labels came with no split."""

    classes: tuple[str, ...]
    train: tuple[LabelledImage, ...]
    val: tuple[LabelledImage, ...]
    about: About = About()


def inside_image(instances: Iterable[Instance], width: int, height: int) -> tuple[Instance, ...]:
    """Instances with corners put in order and overhangs cut off. Stray clicks are dropped."""
    kept = []
    for instance in instances:
        label = class_name(instance.label)
        if not label:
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
        if x2 > x1 and y2 > y1 and label != BACKGROUND:
            kept.append(Instance(label, (x1, y1, x2, y2), instance.outline, instance.crowd))
    return tuple(kept)
