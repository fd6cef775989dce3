"""What a model's classes mean for picking."""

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


@dataclass(frozen=True)
class Crop:
    """The classes, shape and size of the fruit that a model finds."""

    classes: tuple[FruitClass, ...]
    shape: Literal["sphere", "pear", "cluster"] = "sphere"
    diameter_range: tuple[float, float] = (0.045, 0.105)
    """Smallest and largest width, in metres."""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(fruit_class.name for fruit_class in self.classes)

    @property
    def defective(self) -> Bools:
        return np.array([fruit_class.defective for fruit_class in self.classes])
