"""Seeing all the fruit move aside and stay there, while /tf shows no such motion."""

from collections import deque
from itertools import combinations

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Ints, Pose
from picking_perception.core.geometry import inverted, lengths, squared_distances, transformed
from picking_perception.picking.track.mount_errors import (
    DEPTH_SCALE,
    TURN,
    USUAL_SIGMAS,
    jacobians_at,
)

_STILL_LOOKS, _SETTLING_LOOKS, _LOOK_PERIOD_NS = 6, 2, 150_000_000
_LEAST_KNOCK, _KNOCK_TO_UNREST, _MOST_UNEXPLAINED = 0.008, 5.0, 0.35
_WITNESSES, _MOST_WITNESSES, _LEAST_SPREAD = 4, 10, 0.25
"""Fruit, and metres between them: a single branch rises when it is picked."""
_MOST_TURN = 0.05
"""Radians that the camera may turn across a knock, for the two views to be compared."""
_AT_REST = 0.003
"""Metres and radians that a camera at rest may stray on /tf."""
_LEAST_SHOWN = 0.01
"""Of the best-shown mix of turn and shift. One that the fruit show less is left at zero."""
_SAME_PLACE = 0.008
_TURN_TO_SHIFT = 2.0
"""Times better than a shift that a turn must fit. Wind and a base that creeps are shifts."""


class Knocks:
    """A sudden step may be any rigid motion. A slow or large one must be a turn of the camera."""

    def __init__(self) -> None:
        self._looks: deque[tuple[Pose, dict[int, Floats]]] = deque(
            maxlen=2 * _STILL_LOOKS + _SETTLING_LOOKS
        )
        self._last_ns = -_LOOK_PERIOD_NS
        self._rest: tuple[Pose, Floats] | None = None
        """Where the camera came to rest, and the fruit's places then."""

    def interrupt(self) -> None:
        self._looks.clear()
        self._rest = None

    def observe(self, ids: Ints, centers: Floats, pose: Pose, stamp_ns: int) -> Floats | None:
        """The errors that a knock has just added, if there was one."""
        if len(ids) < _WITNESSES or stamp_ns - self._last_ns < _LOOK_PERIOD_NS:
            return None
        self._last_ns, looks = stamp_ns, self._looks
        looks.append((pose, dict(zip(ids.tolist(), transformed(pose, centers), strict=True))))
        knock = self._sudden(pose)
        if knock is None:
            knock = self._since_rest(pose)
        if knock is not None:
            self._rest = None
            while len(looks) > _STILL_LOOKS:
                looks.popleft()
        return knock

    def _trails(self, numbers: list[int], pose: Pose) -> Floats | None:
        """(looks, fruit, 3), in the camera's frame: the fruit that each of those looks shows."""
        looks = [self._looks[number][1] for number in numbers]
        ids = [i for i in looks[-1] if all(i in look for look in looks)]
        if len(ids) < _WITNESSES:
            return None
        trails = transformed(inverted(pose), np.array([[look[i] for i in ids] for look in looks]))
        return trails if lengths(np.ptp(trails[-1], axis=0)) >= _LEAST_SPREAD else None

    def _sudden(self, pose: Pose) -> Floats | None:
        looks = self._looks
        if len(looks) != looks.maxlen or np.abs(pose - looks[0][0])[:3, :3].max() > _MOST_TURN:
            return None
        trails = self._trails([*range(_STILL_LOOKS), *range(-_STILL_LOOKS, 0)], pose)
        return None if trails is None else _step(*np.split(trails, 2))

    def _since_rest(self, pose: Pose) -> Floats | None:
        if len(self._looks) < _STILL_LOOKS or not _is_same(pose, self._looks[-_STILL_LOOKS][0]):
            return None
        trails = self._trails([*range(-_STILL_LOOKS, 0)], pose)
        if trails is None or _unrest(trails) > _LEAST_KNOCK / 2:
            return None
        now, knock = trails.mean(axis=0), None
        if self._rest and _is_same(pose, self._rest[0]):
            before = transformed(inverted(pose), self._rest[1])
            if 2 * len(_matched(before, now)[0]) > min(len(before), len(now)):
                return None
            knock = _turn(before, now)
        self._rest = pose, transformed(pose, now)
        return knock


def _is_same(first: Pose, second: Pose) -> bool:
    return bool(np.abs(first - second).max() < _AT_REST)


def _unrest(trails: Floats) -> float:
    """How far the fruit have moved together during these looks."""
    return float(lengths(np.ptp(np.median(trails - trails[0], axis=1), axis=0)))


def _step(before: Floats, after: Floats) -> Floats | None:
    """The turn and shift between two runs of looks, if it is a clean step."""
    steps = after.mean(axis=0) - before.mean(axis=0)
    size = float(np.median(lengths(steps)))
    if size < _LEAST_KNOCK or size < _KNOCK_TO_UNREST * max(_unrest(before), _unrest(after)):
        return None
    rigid = jacobians_at(after[-1])[..., :DEPTH_SCALE]
    motion = np.linalg.lstsq(np.concatenate(rigid), steps.ravel(), rcond=_LEAST_SHOWN)[0]
    if np.median(lengths(steps - rigid @ motion)) > _MOST_UNEXPLAINED * size:
        return None
    return np.append(motion, np.zeros(len(USUAL_SIGMAS) - len(motion)))


def _matched(before: Floats, after: Floats) -> tuple[Ints, Ints]:
    """The rows of each that lie at the same place."""
    gaps = squared_distances(before, after)
    rows = np.flatnonzero(gaps.min(axis=1) < _SAME_PLACE**2)
    return rows, gaps.argmin(axis=1)[rows]


def _rotation(before: Floats, after: Floats) -> Floats:
    """About the camera, that lays the one on the other (Kabsch 1976)."""
    left, _, right = np.linalg.svd(after.T @ before)
    return np.asarray(left * (1, 1, np.linalg.det(left @ right)) @ right)


def _turn(before: Floats, after: Floats) -> Floats | None:
    """Tracks do not outlive a large knock, so fruit are paired by what a turn keeps: distances."""
    range_gaps = np.abs(lengths(before)[:, None] - lengths(after)[:_MOST_WITNESSES])
    pairs = np.argwhere(range_gaps < _SAME_PLACE).tolist()
    spans = [np.sqrt(squared_distances(points, points)) for points in (before, after)]
    proposals = (
        _matched(before @ _rotation(before[[a, c]], after[[b, d]]).T, after)
        for (a, b), (c, d) in combinations(pairs, 2)
        if a != c and abs(spans[0][a, c] - spans[1][b, d]) < _SAME_PLACE
    )
    best = max(proposals, key=lambda rows: len(rows[0]), default=None)
    if best is None or len(best[0]) < max(_WITNESSES, min(len(before), len(after)) / 2):
        return None
    before, after = before[best[0]], after[best[1]]
    rotation, steps = _rotation(before, after), after - before
    as_turn, as_shift = (
        lengths(left).mean() for left in (after - before @ rotation.T, steps - steps.mean(axis=0))
    )
    if as_shift < _TURN_TO_SHIFT * as_turn:
        return None
    errors = np.zeros(len(USUAL_SIGMAS))
    errors[TURN] = cv2.Rodrigues(rotation)[0].ravel()
    return errors
