"""The count that a grower asks for: the near row's fruit, by place along it and by size."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Ints
from picking_perception.core.crop import Crop
from picking_perception.core.targets import Census
from picking_perception.picking.track.tracker import COUNTABLE_VISIBLE
from picking_perception.reporting.axes import Axis
from picking_perception.reporting.settings import CountSettings
from picking_perception.reporting.views import Views

_ROW_DEPTH = 1.5
"""Metres: more than a trained canopy is thick, and less than rows are apart."""
_FRONT_PERCENTILE = 10
_SIZE_SLACK = 1.25
"""Times beyond the crop's range, past which a size is more likely wrong than rare."""
_GOOD_VIEWS = 3
_USUAL_GRADES = 12
_MUCH_WITHOUT_DEPTH = 0.1
"""The share of sightings from which it is worth a note."""
MOST_SECTIONS = 10_000


@dataclass(frozen=True)
class Section:
    """A length of the row in metres or, where frames were not merged, one frame."""

    place: dict[str, float]
    count: int
    sizes: Floats


@dataclass(frozen=True, kw_only=True)
class Count:
    fruit: Census
    """Those that are counted. The diameter of one that was seen well is from its good views."""
    labels: tuple[str, ...]
    frames: Ints
    """The frame that shows each best."""
    distances: Floats
    """Ahead of the camera, at the nearest."""
    is_sized: Bools
    along: Floats
    """Metres from the row's first fruit. NaN where frames were not merged."""
    grade_edges: Floats
    section_length: float
    row_distance: float | None
    """The limit that was applied. None if there was no fruit to find it from."""
    left_out: dict[str, int]
    is_merged: bool
    notes: tuple[str, ...]

    @classmethod
    def of(cls, census: Census, views: Views, crop: Crop, settings: CountSettings) -> "Count":
        seen = views.of(census.ids)
        # One good view among many poor ones is often a part of the fruit, taken for the whole.
        is_sized = seen["good_views"] >= (min(_GOOD_VIEWS, views.frames) if views.are_merged else 1)
        diameters = np.divide(
            seen["size_sum"], seen["size_weight"], out=census.diameters.copy(), where=is_sized
        )
        smallest, largest = crop.diameter_range
        misfits = (diameters < smallest / _SIZE_SLACK) | (diameters > largest * _SIZE_SLACK)
        is_odd = is_sized & misfits & crop.size_is_stated
        shows = seen["visible"] >= np.float32(COUNTABLE_VISIBLE)
        limit = settings.row_distance or _back_of_row(seen["nearest"][shows])
        is_near = seen["nearest"] <= (limit or np.inf)
        rows = np.flatnonzero(is_near & shows)
        fruit = Census(
            ids=census.ids[rows],
            centers=census.centers[rows],
            diameters=diameters[rows],
            statuses=tuple(census.statuses[row] for row in rows.tolist()),
            unlisted=census.unlisted,
        )
        along = np.full(len(rows), np.nan)
        if views.are_merged and len(rows):
            along = _along_row(fruit.centers, is_optical=views.is_optical)
        section_length = settings.row_section
        while np.nan_to_num(along).max(initial=0) > MOST_SECTIONS * section_length:
            section_length *= 10
        labels = crop.labels
        return cls(
            fruit=fruit,
            labels=tuple(labels[index] for index in seen["class"][rows].tolist()),
            frames=seen["frame"][rows],
            distances=seen["nearest"][rows],
            is_sized=(is_sized & ~is_odd)[rows],
            along=along,
            grade_edges=np.array(settings.size_grades or _usual_grades(crop)),
            section_length=section_length,
            row_distance=limit,
            left_out={
                "beyond_row": int((~is_near).sum()),
                "barely_seen": int((is_near & ~shows).sum()),
            },
            is_merged=views.are_merged,
            notes=_notes(views, crop, int(is_odd[rows].sum()), census.unlisted),
        )

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.fruit.diameters[self.is_sized])

    @property
    def grade_names(self) -> list[str]:
        """In words, since a spreadsheet would take 10-12 for a date."""
        edges = [f"{1000 * edge:g}" for edge in self.grade_edges]
        between = [f"{low} to {high} mm" for low, high in pairwise(edges)]
        return [f"under {edges[0]} mm", *between, f"{edges[-1]} mm and over"]

    def grades_of(self, sizes: Floats) -> Ints:
        # To the 0.1 mm that the table shows, so that a row never contradicts itself.
        return np.digitize(sizes.round(4), self.grade_edges)

    def graded(self, sizes: Floats) -> list[int]:
        """How many there are of each grade."""
        counts = np.bincount(self.grades_of(sizes), minlength=len(self.grade_edges) + 1)
        return [int(count) for count in counts]

    @property
    def sections(self) -> list[Section]:
        """A bare length of row is listed too, but not a frame with no fruit."""
        length = self.section_length
        keys = (self.along // length).astype(int) if self.is_merged else self.frames
        listed = np.arange(keys.max(initial=-1) + 1) if self.is_merged else np.unique(keys)
        order = keys.argsort()
        groups = np.split(order, np.searchsorted(keys[order], listed[1:]))
        return [
            Section(
                {"start": round(key * length, 6), "end": round((key + 1) * length, 6)}
                if self.is_merged
                else {"frame": key},
                len(rows),
                self.fruit.diameters[rows[self.is_sized[rows]]],
            )
            for key, rows in zip(listed.tolist(), groups, strict=False)
        ]


def _back_of_row(distances: Floats) -> float | None:
    if not len(distances):
        return None
    front = np.sort(distances)[len(distances) * _FRONT_PERCENTILE // 100]
    return round(float(front) + _ROW_DEPTH, 2)


def _usual_grades(crop: Crop) -> list[float]:
    axis = Axis.around("", np.array(crop.diameter_range), 0, ticks=_USUAL_GRADES)
    edges = axis.values.round(6)
    return list(edges[(edges > 0) & (edges <= max(crop.diameter_range[1], edges[1]))])


def _along_row(centers: Floats, *, is_optical: bool) -> Floats:
    """On the fruit's principal axis, in the direction in which they were found."""
    points = centers if is_optical else centers[:, :2]  # Only a world frame knows what is level.
    points = points - points.mean(axis=0)
    along = points @ np.linalg.eigh(points.T @ points)[1][:, -1]
    if along @ np.arange(len(along)) < 0:
        along = -along
    return np.asarray(along - along.min())


def _notes(views: Views, crop: Crop, odd: int, unlisted: int) -> tuple[str, ...]:
    smallest, largest = crop.diameter_range
    notes = {
        "Without depth no fruit is counted: `count` counts the boxes in each photo.": (
            views.frames and not views.frames_in_3d
        ),
        f"The {views.frames} frames were judged alone and not merged, so a fruit counts once for "
        "each frame that shows it. Distinct fruit need a sequence, with tracking on.": (
            views.frames_in_3d > 1 and not views.are_merged
        ),
        f"{views.without_depth} of {views.sightings} sightings had no depth. A fruit that never "
        "had any is not counted.": (
            views.frames_in_3d and views.without_depth > _MUCH_WITHOUT_DEPTH * views.sightings
        ),
        f"{odd} fruit measure far outside {1000 * smallest:g} to {1000 * largest:g} mm, and are "
        "counted without a size. If the crop is of that size, set diameter_range.": odd,
        f"The count includes {unlisted} fruit whose details were not kept, whatever their row. "
        "Replay so long a recording in parts.": unlisted,
    }
    return tuple(note for note, applies in notes.items() if applies)
