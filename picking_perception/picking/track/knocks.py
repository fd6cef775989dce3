"""Seeing all the fruit move aside and stay there, while /tf shows no such motion."""

from collections import deque
from itertools import combinations

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Ints, Pose
from picking_perception.core.geometry import inverted, lengths, squared_distances, transformed
from picking_perception.picking.track.mount_errors import (
    DEPTH_SCALE,
    LEAST_ERROR,
    SHIFT,
    TURN,
    USUAL_SIGMAS,
    jacobians_at,
)

_STILL_LOOKS, _SETTLING_LOOKS, _LOOK_PERIOD_NS = 6, 2, 150_000_000
_LEAST_KNOCK, _KNOCK_TO_UNREST, _MOST_UNEXPLAINED = 0.008, 5.0, 0.35
_LONGEST_GAP_NS = 500_000_000
_MOST_SHIFT = 0.04
"""Metres. No camera slides so far on its mount: the platform has moved."""
_LEAST_TWIST = 0.08
"""Of a step's size: how much the fruit's steps must differ, for it to be called a turn."""
_WITNESSES, _MOST_WITNESSES, _LEAST_SPREAD = 4, 10, 0.25
"""Fruit, and metres between them: a single branch rises when it is picked."""
_MOST_TURN = 0.05
"""Radians that the camera may turn across a knock, for the two views to be compared."""
_LEAST_TRACE = 1 + 2 * np.cos(np.radians(25))
"""Of a knock's rotation. Turned much further, evenly spaced fruit would fit by chance."""
_AT_REST = 0.003
"""Metres and radians that a camera at rest may stray on /tf."""
_LEAST_SHOWN = 0.01
"""Of the best-shown mix of turn and shift. One that the fruit show less is left at zero."""
_SAME_PLACE = 0.008
_TURN_TO_SHIFT = 2.0
"""Times better than a shift that a turn must fit. Wind and a base that creeps are shifts."""


class Knocks:
    """A turn about the camera is a knock. A sudden shift may also be the base's or the trees'."""

    def __init__(self) -> None:
        self.shift: Floats | None = None
        """The errors of such a shift, for as long as the fruit that showed it are out of place."""
        self._unshifted: dict[int, Floats] = {}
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
        looks, gap_ns = self._looks, stamp_ns - self._last_ns
        if len(ids) < _WITNESSES or gap_ns < _LOOK_PERIOD_NS:
            return None
        if looks and gap_ns > _LONGEST_GAP_NS and not _is_same(pose, looks[-1][0]):
            self.interrupt()  # Wheels may have slipped meanwhile.
        self._last_ns = stamp_ns
        looks.append((pose, dict(zip(ids.tolist(), transformed(pose, centers), strict=True))))
        if self.shift is not None and not self._is_still_shifted():
            self.shift = None
            self.interrupt()  # The way back is no new step.
            return None
        knock, before = self._sudden(pose), looks[0][1]
        if knock is None:
            knock = self._since_rest(pose)
        if knock is None:
            return None
        self._rest = None
        while len(looks) > _STILL_LOOKS:
            looks.popleft()
        if knock[TURN].any():
            return knock
        self.shift, self._unshifted = knock, before
        return None

    def _is_still_shifted(self) -> bool:
        now, then = self._looks[-1][1], self._unshifted
        steps = [now[i] - then[i] for i in now.keys() & then.keys()]
        return bool(steps and LEAST_ERROR < lengths(np.median(steps, axis=0)) < _MOST_SHIFT)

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
    as_motion, as_shift = lengths(steps - rigid @ motion), lengths(steps - steps.mean(axis=0))
    if np.median(as_motion) > _MOST_UNEXPLAINED * size:
        return None
    if as_shift.mean() < max(_TURN_TO_SHIFT * as_motion.mean(), _LEAST_TWIST * size):
        motion[TURN], motion[SHIFT] = 0, steps.mean(axis=0)
    if lengths(motion[SHIFT]) > _MOST_SHIFT:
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
    turns = (
        _rotation(before[[a, c]], after[[b, d]])
        for (a, b), (c, d) in combinations(pairs, 2)
        if a != c and abs(spans[0][a, c] - spans[1][b, d]) < _SAME_PLACE
    )
    proposals = (_matched(before @ turn.T, after) for turn in turns if turn.trace() > _LEAST_TRACE)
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
