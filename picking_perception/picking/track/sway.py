"""How far each fruit swings, from where it was seen in the last few seconds."""

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints
from picking_perception.core.frame import NANOSECOND
from picking_perception.core.geometry import TINY, lengths, traces

_KEPT, _SPACING_NS = 12, 200_000_000
"""Sightings that are kept, and the least time between them: nearly two swings of a branch."""
_MEMORY_NS = 4_000_000_000
_NOISE = 1.3
"""Times their combined standard deviation by which two sightings of a still fruit may differ."""
_WATCH = 0.5
"""Seconds in which a swinging fruit is sure to move, even from the end of its swing."""
_MOST_EXTRAPOLATED = 5.0
_STILL = 0.001
"""Metres between two sightings of a still fruit, from one place and a moment apart."""

TRAIL = np.dtype([("center", np.float32, 3), ("sigma", np.float32), ("stamp_ns", np.int64)])
NO_TRAIL = np.full(_KEPT, np.array((0, np.inf, -_MEMORY_NS), TRAIL))
"""Newest first."""


def extend_trails(trails: Array, rows: Ints, sightings: Array, stamp_ns: int) -> None:
    due = stamp_ns - trails["stamp_ns"][rows, 0] >= _SPACING_NS
    rows, sightings = rows[due], sightings[due]
    trails[rows, 1:] = trails[rows, :-1]
    trails["center"][rows, 0], trails["stamp_ns"][rows, 0] = sightings["center"], stamp_ns
    trails["sigma"][rows, 0] = np.sqrt(traces(sightings["covariance"]))


def can_judge_wind(trails: Array, centers: Floats, stamp_ns: int) -> bool:
    """Whether these fruit, now seen at `centers`, have stood still or been watched for a while.

    Until then, a swing that has begun cannot be measured.
    """
    is_kept = np.isfinite(trails["sigma"])
    if ((stamp_ns - trails["stamp_ns"] >= _SPACING_NS) & is_kept).any():
        return True
    moves = lengths(centers - trails["center"][:, 0])[is_kept[:, 0]]
    return bool(len(moves) and np.median(moves) < _STILL)


def swings(trails: Array, tracks: Array, stamp_ns: int) -> tuple[Floats, Array]:
    """How far each fruit may stray from its centre, and whether it has moved more than once."""
    ages = (stamp_ns - trails["stamp_ns"]) * NANOSECOND
    is_recent = ages < _MEMORY_NS * NANOSECOND
    sigmas = np.where(is_recent, trails["sigma"], np.inf)
    own = np.sqrt(traces(tracks["covariance"]))[:, None]
    strays = lengths(trails["center"] - tracks["center"][:, None]) - _NOISE * np.hypot(sigmas, own)
    watched = (ages * is_recent).max(axis=1)
    found = strays.max(axis=1, initial=0)
    found *= np.clip(_WATCH / np.maximum(watched, TINY), 1, _MOST_EXTRAPOLATED)
    if len(found) and (is_new := watched < _WATCH).any():
        # One that is new may be at the end of its swing, but the wind shows in the others.
        found[is_new] = np.maximum(found[is_new], np.sort(found)[2 * len(found) // 3])
    steps = lengths(np.diff(trails["center"], axis=1))
    return found, (steps > _NOISE * np.hypot(sigmas[:, 1:], sigmas[:, :-1])).sum(axis=1) > 1
