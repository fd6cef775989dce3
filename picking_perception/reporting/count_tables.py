"""The count as rows for a spreadsheet."""

from collections.abc import Iterator, Sequence

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.reporting.count import Count
from picking_perception.reporting.records import plain


def fruit_rows(count: Count) -> Iterator[Sequence[object]]:
    """A header, then each fruit. One that was not seen well has no size."""
    fruit, names = count.fruit, count.grade_names
    sizes = np.where(count.is_sized, fruit.diameters, np.nan)
    grades = zip(count.grades_of(sizes).tolist(), count.is_sized, strict=True)
    columns = {
        "id": fruit.ids.tolist(),
        "label": count.labels,
        "status": [status.value for status in fruit.statuses],
        "diameter_mm": _millimetres(sizes),
        "grade": [names[grade] if is_sized else None for grade, is_sized in grades],
        "along_row_m": plain(count.along, 3),
        **{f"{axis}_m": plain(fruit.centers[:, place], 3) for place, axis in enumerate("xyz")},
        "distance_m": plain(count.distances, 3),
        "frame": count.frames.tolist(),
    }
    yield list(columns)
    yield from zip(*columns.values(), strict=True)


def section_rows(count: Count) -> Iterator[Sequence[object]]:
    """A header, then each section with its count, and its sized fruit by grade."""
    place = ["start_m", "end_m"] if count.is_merged else ["frame"]
    yield [*place, "fruit", "sized", "median_diameter_mm", *count.grade_names]
    for section in count.sections:
        sizes = section.sizes
        median = _millimetres(np.median(sizes, keepdims=True))[0] if len(sizes) else None
        yield [*section.place.values(), section.count, len(sizes), median, *count.graded(sizes)]


def _millimetres(metres: Floats) -> list[float | None]:
    return plain(1000 * metres.round(4), 1)
