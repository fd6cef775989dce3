"""Lays out the report's charts. Positions are percentages of a chart's width or height."""

import math
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Floats, Ints
from picking_perception.reporting.axes import Axis
from picking_perception.reporting.count import Count

MAX_DOTS = 3000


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


def row_maps(count: Count, *, optical: bool) -> list[Chart]:
    """The fruit from the side and from above: evenly thinned where there are over MAX_DOTS."""
    census = count.fruit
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
            Mark(x_axis.place(u), y_axis.place(v), census.statuses[row].value, _about(count, row))
            for row, u, v in zip(rows.tolist(), along[1], values, strict=True)
        ]
        charts.append(Chart(title, x_axis, y_axis, marks))
    return charts


def _about(count: Count, row: int) -> str:
    fruit = count.fruit
    size = f"{1000 * fruit.diameters[row]:.0f} mm" if count.is_sized[row] else "not sized"
    return f"#{fruit.ids[row]}, {size}, {fruit.statuses[row].value}"


def size_histogram(count: Count) -> Chart | None:
    if not len(sizes := 1000 * count.sizes):
        return None
    x_axis = Axis.around("diameter (mm)", sizes, 20, ticks=12)
    counts, edges = np.histogram(sizes, x_axis.values)
    return _bars("Sizes", x_axis, edges, counts, "mm")


def row_profile(count: Count) -> Chart | None:
    """The count of each section of the row."""
    if not count.is_merged or not (sections := count.sections):
        return None
    edges = count.section_length * np.arange(len(sections) + 1)
    # An axis ends above its greatest value, and the last edge may be its end.
    x_axis = Axis.around("along the row (m)", edges[[0, -1]] * 0.9999, count.section_length)
    counts = np.array([section.count for section in sections])
    return _bars("Along the row", x_axis, edges, counts, "m")


def _bars(title: str, x_axis: Axis, edges: Floats, counts: Ints, unit: str) -> Chart:
    y_axis = Axis.around("fruit", np.append(counts, 0), 5, ticks=5)
    marks = [
        Mark(x_axis.place(edge), y_axis.place(count), "bar", f"{count} from {edge:g} {unit}")
        for edge, count in zip(edges, counts, strict=False)
    ]
    width = 100 * (edges[1] - edges[0]) / (x_axis.high - x_axis.low)
    return Chart(title, x_axis, y_axis, marks, bar_width=float(width))
