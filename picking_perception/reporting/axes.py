"""Scales with round ends and steps."""

import math
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Floats


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    step: float

    @classmethod
    def around(cls, title: str, values: Floats, least_span: float, ticks: int = 8) -> "Axis":
        """An axis with round ends and ticks that holds all the values."""
        low, high = float(values.min()), float(values.max())
        rough = max(high - low, least_span) / ticks
        decade = 10.0 ** math.floor(math.log10(rough))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= rough)
        return cls(title, math.floor(low / step) * step, (math.floor(high / step) + 1) * step, step)

    @property
    def values(self) -> Floats:
        return self.low + self.step * np.arange(round((self.high - self.low) / self.step) + 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.place(value), f"{round(value, 6) + 0:.10g}") for value in self.values]

    def place(self, value: float) -> float:
        return round(100 * (float(value) - self.low) / (self.high - self.low), 2)
