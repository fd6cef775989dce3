"""What a model's classes mean for picking."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from picking_perception.core.arrays import Bools


@dataclass(frozen=True)
class FruitClass:
    """One label of a model."""

    name: str
    ripe: bool = True
    occluded: bool = False
    defective: bool = False
    group: bool = False
    """The box holds several fruit, so it is never offered as one."""
    pick: bool = True
    """It is known to be for picking, and not merely guessed to be."""


@dataclass(frozen=True)
class Crop:
    """The classes, shape and size of the fruit that a model finds."""

    classes: tuple[FruitClass, ...]
    shape: Literal["sphere", "pear", "cluster"] = "sphere"
    diameter_range: tuple[float, float] = (0.045, 0.105)
    """Smallest and largest width, in metres."""
    size_is_stated: bool = True
    """If not, that range is only an apple's, and no fruit is offered."""

    def is_for_picking(self, fruit_class: FruitClass) -> bool:
        return fruit_class.pick and self.size_is_stated

    @property
    def is_apple(self) -> bool:
        return any(re.search("(?<!pine)apple", label.lower()) for label in self.labels)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(fruit_class.name for fruit_class in self.classes)

    @property
    def defective(self) -> Bools:
        return np.array([fruit_class.defective for fruit_class in self.classes])
