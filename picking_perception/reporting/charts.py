"""Lays out the report's charts. Positions are percentages of a chart's width or height."""

import math
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.targets import Census

MAX_DOTS = 3000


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


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    kind: str
    tooltip: str


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    marks: list[Mark]
    bar_width: float = 0.0
    """Marks are bars of this width, or dots where it is 0."""


def row_maps(census: Census, *, optical: bool) -> list[Chart]:
    """The fruit from the side and from above: evenly thinned where there are over MAX_DOTS."""
    rows = np.flatnonzero(np.isfinite(census.centers).all(axis=1))
    if not len(rows):
        return []
    rows = rows[:: math.ceil(len(rows) / MAX_DOTS)]
    x, y, z = census.centers[rows].T
    if optical:
        along, across, up = ("x", x), ("z", z), ("-y", -y)
    else:
        along, across = sorted([("x", x), ("y", y)], key=lambda axis: -np.ptp(axis[1]))
        up = ("z", z)
    x_axis, charts = Axis.around(f"{along[0]} (m)", along[1], 0.5), []
    for title, (name, values) in (("From the side", up), ("From above", across)):
        y_axis = Axis.around(f"{name} (m)", values, 0.3, ticks=5)
        marks = [
            Mark(x_axis.place(u), y_axis.place(v), census.statuses[row].value, _about(census, row))
            for row, u, v in zip(rows.tolist(), along[1], values, strict=True)
        ]
        charts.append(Chart(title, x_axis, y_axis, marks))
    return charts


def _about(census: Census, row: int) -> str:
    size = f"{1000 * census.diameters[row]:.0f} mm"
    return f"#{census.ids[row]}, {size}, {census.statuses[row].value}"


def size_histogram(census: Census) -> Chart | None:
    sizes = 1000 * census.diameters[np.isfinite(census.diameters)]
    if not len(sizes):
        return None
    x_axis = Axis.around("diameter (mm)", sizes, 20, ticks=12)
    counts, edges = np.histogram(sizes, x_axis.values)
    y_axis = Axis.around("fruit", np.append(counts, 0), 5, ticks=5)
    marks = [
        Mark(x_axis.place(edge), y_axis.place(count), "bar", f"{count} from {edge:g} mm")
        for edge, count in zip(edges, counts, strict=False)
    ]
    return Chart("Sizes", x_axis, y_axis, marks, bar_width=100 / len(marks))
