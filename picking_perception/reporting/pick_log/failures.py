"""The attempts that went wrong, each with close-ups of its target, for the report."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from picking_perception.core.errors import InputError
from picking_perception.reporting.annotate import mark_target
from picking_perception.reporting.embedding import embedded
from picking_perception.reporting.pick_log.history import UNFINISHED, Attempt, History
from picking_perception.reporting.records import Record
from picking_perception.sources.pick_log.entries import read_frame

MOST_PICTURED = 500
"""Attempts with pictures in one page. The rest are listed without."""
_WORST_FIRST = ("failed", "void", "lapsed", UNFINISHED)
_SIDE = 400
_SURROUNDINGS = 5
"""A close-up is at least this many of its fruit wide."""


@dataclass(frozen=True)
class CloseUp:
    caption: str
    jpeg: str | None = None


def failures(history: History) -> list[tuple[Attempt, list[CloseUp]]]:
    """Failed picks first. A released fruit is none: the arm only declined it."""
    wrong = [each for kind in _WORST_FIRST for each in history.attempts if each.outcome == kind]
    return [
        (attempt, _close_ups(attempt) if place < MOST_PICTURED else [])
        for place, attempt in enumerate(wrong)
    ]


def _close_ups(attempt: Attempt) -> list[CloseUp]:
    return [
        _close_up("At the claim", attempt.claim_file, attempt.target),
        _close_up("At the end", attempt.end_file, attempt.last_target),
    ]


def _close_up(moment: str, file: Path | None, target: Record) -> CloseUp:
    try:
        frame = read_frame(file) if file else None
    except InputError as error:
        return CloseUp(f"{moment}: {error}")
    if file is None or frame is None:
        return CloseUp(f"{moment}: the log holds no frame")
    image, ring = mark_target(frame.color, frame, target)
    if ring is None:
        return CloseUp(
            f"{moment}, with the target out of view: {file.name}", embedded(image, _SIDE)
        )
    pixel, radius = ring
    size = np.array(image.shape[1::-1])
    window = np.minimum(max(_SIDE, round(2 * radius * _SURROUNDINGS)), size)
    start = np.clip(pixel - window / 2, 0, size - window).astype(int)
    (left, top), (right, bottom) = start, start + window
    return CloseUp(f"{moment}: {file.name}", embedded(image[top:bottom, left:right], _SIDE))
