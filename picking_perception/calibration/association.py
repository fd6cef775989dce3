"""Which sightings are of one fruit. Each function gives a label for each sighting."""

from collections.abc import Iterator

import numpy as np

from picking_perception.calibration.observations import Correction, Observations
from picking_perception.core.arrays import Floats, Ints
from picking_perception.core.geometry import lengths, squared_distances

UNMATCHED = -1
_LEAST_SIGHTINGS = 3
_GATE = 0.03
"""Metres within which a sighting is of a known fruit. Apples that touch are twice as far apart."""
_MAX_SHIFT = 0.25
"""Metres by which a wrong calibration may move all fruit between one keyframe and the next."""
_SHIFT_SPREAD = 0.012
"""Metres by which it moves one fruit differently from another."""
_VOTERS = 25
"""The most recent fruit, which settle a shift. The work grows with the fourth power of this."""
_MEMORY = 5
"""Keyframes for which a fruit is followed while it is not seen."""
_GRIPPER_LENGTH = 0.5
"""Metres from its frame's origin, beyond which no gripper holds a fruit."""
_HELD_SPREAD, _HELD_GATE = 0.04, 0.12
_HELD_CANDIDATES = 300


def by_following(seen: Observations, correction: Correction) -> Ints:
    """For a calibration that is still wrong: it moves neighbours alike, so their pattern holds."""
    labels = np.full(len(seen), UNMATCHED)
    ids, places, last_seen = np.empty(0, int), np.empty((0, 3)), np.empty(0, int)
    for rows, points, is_first in _keyframes(seen, correction):
        now = seen.numbers[seen.keyframes[rows[0]]]
        live = (now - last_seen <= _MEMORY) & (not is_first)
        ids, places, last_seen = ids[live], places[live], last_seen[live]
        places += _common_shift(places[last_seen.argsort(kind="stable")[-_VOTERS:]], points)
        old, matched, new = _matches(places, points)
        labels[rows[matched]], labels[rows[new]] = ids[old], rows[new]
        places[old], last_seen[old] = points[matched], now
        ids, places = np.append(ids, rows[new]), np.vstack([places, points[new]])
        last_seen = np.append(last_seen, np.full(len(new), now))
    return _renumbered(labels)


def by_place(seen: Observations, correction: Correction) -> Ints:
    """For one that is nearly right: a fruit is known again however long it was out of view."""
    labels = np.full(len(seen), UNMATCHED)
    ids, places, counts = np.empty(0, int), np.empty((0, 3)), np.empty(0)
    for rows, points, is_first in _keyframes(seen, correction):
        if is_first:
            ids, places, counts = ids[:0], places[:0], counts[:0]
        old, matched, new = _matches(places, points)
        labels[rows[matched]], labels[rows[new]] = ids[old], rows[new]
        counts[old] += 1
        places[old] += (points[matched] - places[old]) / counts[old, None]
        ids, places = np.append(ids, rows[new]), np.vstack([places, points[new]])
        counts = np.append(counts, np.ones(len(new)))
    return _renumbered(labels)


def held_fruit(seen: Observations, correction: Correction, *, is_rough: bool) -> Ints:
    """The one fruit that keeps its place in the gripper's frame, while all others sweep past."""
    labels = np.full(len(seen), UNMATCHED)
    points = seen.placed(correction)
    near = points[lengths(points) < _GRIPPER_LENGTH]
    if not len(near):
        return labels
    spread, gate = (_HELD_SPREAD, _HELD_GATE) if is_rough else (_SHIFT_SPREAD, _GATE)
    candidates = near[:: len(near) // _HELD_CANDIDATES + 1]
    place = candidates[_kernel(candidates, near, spread).sum(axis=1).argmax()]
    for rows, in_view, _ in _keyframes(seen, correction):
        gaps = lengths(in_view - place)
        if gaps.min() < gate:
            labels[rows[gaps.argmin()]] = 0
    return _renumbered(labels)


def _keyframes(seen: Observations, correction: Correction) -> Iterator[tuple[Ints, Floats, bool]]:
    """Each one's sightings, their places, and whether it is the first of its epoch."""
    points, epoch = seen.placed(correction), None
    for rows in np.split(np.arange(len(seen)), np.flatnonzero(np.diff(seen.keyframes)) + 1):
        if len(rows) and np.isfinite(points[rows]).all():
            earlier, epoch = epoch, seen.epochs[seen.keyframes[rows[0]]]
            yield rows, points[rows], epoch != earlier


def _kernel(first: Floats, second: Floats, spread: float) -> Floats:
    return np.asarray(np.exp(-squared_distances(first, second) / (2 * spread**2)))


def _common_shift(known: Floats, points: Floats) -> Floats:
    """Each pair of a known fruit and a sighting votes for the shift between them."""
    shifts = (points - known[:, None]).reshape(-1, 3)
    shifts = shifts[lengths(shifts) < _MAX_SHIFT]
    if not len(shifts):
        return np.zeros(3)
    shifts = shifts[lengths(shifts).argsort()[: _VOTERS**2]]
    agreement = _kernel(shifts, shifts, _SHIFT_SPREAD)
    # Of shifts with like support, as on an evenly spaced row, the shortest is the likeliest.
    best = (agreement.sum(axis=1) * (1 - lengths(shifts) / (2 * _MAX_SHIFT))).argmax()
    return np.asarray(np.average(shifts, axis=0, weights=agreement[best]))


def _matches(known: Floats, points: Floats) -> tuple[Ints, Ints, Ints]:
    """Mutual nearest neighbours within the gate, as rows of each; and the points that are new.

    A second box on a fruit is neither matched nor new.
    """
    rows = np.arange(len(points))
    if not len(known):
        return rows[:0], rows[:0], rows
    gaps = squared_distances(known, points)
    nearest = gaps.argmin(axis=0)
    is_near = gaps[nearest, rows] < _GATE**2
    matched = is_near & (gaps[nearest].argmin(axis=1) == rows)
    return nearest[matched], rows[matched], rows[~is_near]


def _renumbered(labels: Ints) -> Ints:
    """From 0 with no gaps, and without the fruit that were seen too seldom to tell anything."""
    names, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    kept = (names != UNMATCHED) & (counts >= _LEAST_SIGHTINGS)
    return np.asarray(np.where(kept, kept.cumsum() - 1, UNMATCHED)[places])
