"""Whether the camera is where /tf says: still fruit must stay in one place, however it moves."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints, Pose
from picking_perception.core.geometry import cross_matrices, lengths, outer, traces, transformed
from picking_perception.picking.track.jumps import BaseWatch

LEAST_ERROR = 0.005
"""Metres. A fruit's centre seems to move by nearly this much when it is seen from other sides."""
_TURN, _SHIFT, _DEPTH_SCALE, _TRAVEL_SCALE = slice(0, 3), slice(3, 6), 6, 7
_USUAL_SIGMAS = np.array([0.05] * 3 + [0.02] * 3 + [0.01, 0.05])
"""Of those errors, on a robot that has not been calibrated."""
_LEAST_GAIN = 5.0
"""Times better than that, to which the motion must show an error for it to be fitted."""
_STEP, _LEAST_BASELINE = 0.04, 0.2
"""Metres that fruit must move in the camera's frame: for a new look, and to count at all."""
_LEAST_PAIRS, _MOST_PAIRS = 6, 60
_SIGNIFICANT = 5.0
"""Standard deviations. High, since fruit that are seen together share some of their errors."""
_REWEIGHTINGS = 3
_CAUCHY_WIDTH, _MEDIAN_LENGTH = 3.0, 1.54
"""In standard deviations. The second is the median length of a normal vector of three."""

_STILL_LOOKS, _SETTLING_LOOKS, _LOOK_PERIOD_NS = 6, 2, 150_000_000
_LEAST_KNOCK, _KNOCK_TO_UNREST, _MOST_UNEXPLAINED = 0.008, 5.0, 0.35
_WITNESSES, _LEAST_SPREAD = 4, 0.25
"""Fruit, and metres between them: a single branch rises when it is picked."""
_MOST_TURN = 0.05
"""Radians that the camera may turn across a knock, for the two views to be compared."""


class MountWatch:
    def __init__(self) -> None:
        self.parallax, self._knocks = Parallax(), Knocks()
        self.error = 0.0
        """By how much the fruit that were last seen are typically misplaced, in metres."""
        self.is_knocked = False

    def observe(
        self,
        ids: Ints,
        sightings: Array,
        pose: Pose,
        stamp_ns: int,
        base: BaseWatch,
        has_jumped: bool,
    ) -> None:
        """`sightings` are this frame's own, in the camera's frame."""
        if has_jumped or base.is_jolted:
            self.parallax.interrupt()
        if not base.is_smooth:
            self._knocks.interrupt()
        self.parallax.observe(ids, sightings, pose, base.place)
        self._knocks.observe(ids, sightings["center"], pose, stamp_ns)

    def errors_at(self, centers: Floats) -> Floats:
        knocked = self._knocks.errors_at(centers)
        errors = np.maximum(self.parallax.errors_at(centers), knocked)
        if len(errors):
            self.error = float(np.median(errors)) if errors.any() else 0.0
            self.is_knocked = bool(knocked.any())
        return errors


def _jacobians(centers: Floats) -> Floats:
    """(n, 3, 8): how each error moves a centre, in the camera's frame."""
    found = np.zeros((len(centers), 3, len(_USUAL_SIGMAS)))
    found[..., _TURN], found[..., _SHIFT] = -cross_matrices(centers), np.eye(3)
    found[..., _DEPTH_SCALE] = centers
    return found


@dataclass(frozen=True)
class _Glimpse:
    in_camera: Floats
    in_target: Floats
    jacobian: Floats
    """Of `in_target`."""
    variance: float


class Parallax:
    """Fits the mount's error to how far each fruit has moved since it was first seen well."""

    def __init__(self) -> None:
        self.pairs: dict[int, tuple[_Glimpse, _Glimpse]] = {}
        """Two views of each recent fruit, far apart."""
        self._first: dict[int, _Glimpse] = {}
        self._last_marks = np.full((3, 3), np.inf)
        self._errors = np.zeros(len(_USUAL_SIGMAS))
        self._covariance: Floats = np.zeros((len(_USUAL_SIGMAS),) * 2)

    def interrupt(self) -> None:
        """Odometry has jumped, so later views cannot be compared with earlier ones."""
        self._first.clear()

    def observe(self, ids: Ints, sightings: Array, pose: Pose, base: Floats | None) -> None:
        """`base` is where the arm stands. How far that has gone is known only as wheels know it."""
        marks = transformed(pose, np.eye(3))
        if not len(ids) or lengths(marks - self._last_marks).max() < _STEP:
            return
        self._last_marks, centers = marks, sightings["center"]
        jacobians = pose[:3, :3] @ _jacobians(centers)
        jacobians[..., _TRAVEL_SCALE] = 0 if base is None else base
        variances = traces(sightings["covariance"]) / 3
        columns = centers, transformed(pose, centers), jacobians, variances.tolist()
        for fruit_id, now in zip(ids.tolist(), map(_Glimpse, *columns), strict=True):
            first, kept = self._first.setdefault(fruit_id, now), self.pairs.get(fruit_id)
            if _baseline(first, now) >= (_baseline(*kept) if kept else _LEAST_BASELINE):
                self.pairs.pop(fruit_id, None)
                self.pairs[fruit_id] = first, now
        self.pairs = dict(list(self.pairs.items())[-max(_MOST_PAIRS, len(ids)) :])
        self._first = dict(list(self._first.items())[-max(_MOST_PAIRS, len(ids)) * 4 :])
        if self.has_evidence:
            self._fit()

    @property
    def has_evidence(self) -> bool:
        return len(self.pairs) >= _LEAST_PAIRS

    @property
    def travel_error(self) -> float:
        """The share by which odometry and depth disagree on distance, where that is sure."""
        way = np.zeros(len(_USUAL_SIGMAS))
        way[[_TRAVEL_SCALE, _DEPTH_SCALE]] = 1, -1
        error, sigma = abs(way @ self._errors), np.sqrt(way @ self._covariance @ way)
        return float(error) if error > _SIGNIFICANT * sigma else 0.0

    def errors_at(self, centers: Floats) -> Floats:
        """How far each centre is surely misplaced. What the motion cannot show is not in it."""
        if not self.has_evidence:
            return np.zeros(len(centers))
        jacobians = _jacobians(centers)
        shifts = jacobians @ self._errors
        sizes = lengths(shifts)
        gradients = np.einsum("nk,nkp->np", shifts, jacobians) / (sizes[:, None] + 1e-12)
        sigmas = np.sqrt(np.einsum("np,pq,nq->n", gradients, self._covariance, gradients))
        return np.asarray(sizes * (sizes > np.maximum(_SIGNIFICANT * sigmas, LEAST_ERROR)))

    def _fit(self) -> None:
        pairs = self.pairs.values()
        sigmas = np.sqrt([a.variance + b.variance for a, b in pairs])[:, None]
        moves = np.array([b.in_target - a.in_target for a, b in pairs]) / sigmas
        jacobians = np.array([b.jacobian - a.jacobian for a, b in pairs]) / sigmas[..., None]
        residuals = moves
        for _ in range(_REWEIGHTINGS):
            # Wind shows as residuals that are larger than the covariances allow.
            scale = max(float(np.median(lengths(residuals))) / _MEDIAN_LENGTH, 1.0)
            weights = 1 / (scale**2 + np.square(lengths(residuals) / _CAUCHY_WIDTH))
            information = np.einsum("n,nkp,nkq->pq", weights, jacobians, jacobians)
            self._covariance = _inverse_where_shown(information)
            self._errors = self._covariance @ np.einsum("n,nkp,nk->p", weights, jacobians, moves)
            residuals = moves - jacobians @ self._errors


def _inverse_where_shown(information: Floats) -> Floats:
    """A pseudo-inverse that leaves at zero each mix of errors that the motion hardly shows."""
    strengths, mixes = np.linalg.eigh(information * outer(_USUAL_SIGMAS))
    shown = strengths > _LEAST_GAIN**2
    mixes = mixes[:, shown] * _USUAL_SIGMAS[:, None]
    return np.asarray(mixes / strengths[shown] @ mixes.T)


def _baseline(first: _Glimpse, second: _Glimpse) -> float:
    return float(lengths(second.in_camera - first.in_camera))


class Knocks:
    """Sees all the fruit step aside at once, and stay there, while /tf shows no such step."""

    def __init__(self) -> None:
        self._looks: deque[tuple[Pose, dict[int, Floats]]] = deque(
            maxlen=2 * _STILL_LOOKS + _SETTLING_LOOKS
        )
        self._last_ns = -_LOOK_PERIOD_NS
        self._errors = np.zeros(len(_USUAL_SIGMAS))
        """All the knocks so far, so that a base which rocks back undoes its own."""

    def interrupt(self) -> None:
        self._looks.clear()

    def observe(self, ids: Ints, centers: Floats, pose: Pose, stamp_ns: int) -> None:
        if len(ids) < _WITNESSES or stamp_ns - self._last_ns < _LOOK_PERIOD_NS:
            return
        self._last_ns, looks = stamp_ns, self._looks
        looks.append((pose, dict(zip(ids.tolist(), transformed(pose, centers), strict=True))))
        if len(looks) != looks.maxlen or np.abs(pose - looks[0][0])[:3, :3].max() > _MOST_TURN:
            return
        still = [places for _, places in looks]
        del still[_STILL_LOOKS:-_STILL_LOOKS]
        rows = [row for row, i in enumerate(ids.tolist()) if all(i in look for look in still)]
        if len(rows) < _WITNESSES:
            return
        trails = np.array([[look[i] for i in ids[rows].tolist()] for look in still]) @ pose[:3, :3]
        if (errors := _knock(centers[rows], *np.split(trails, 2))) is not None:
            self._errors += errors
            for _ in range(_STILL_LOOKS + _SETTLING_LOOKS):
                looks.popleft()

    def errors_at(self, centers: Floats) -> Floats:
        if not self._errors.any():
            return np.zeros(len(centers))
        sizes = lengths(_jacobians(centers) @ self._errors)
        return np.asarray(sizes * (sizes > LEAST_ERROR))


def _knock(centers: Floats, before: Floats, after: Floats) -> Floats | None:
    """The turn and shift between two runs of places (looks, fruit, 3), if it is a clean step."""
    steps = after.mean(axis=0) - before.mean(axis=0)
    size = float(np.median(lengths(steps)))
    if size < _LEAST_KNOCK or lengths(np.ptp(centers, axis=0)) < _LEAST_SPREAD:
        return None
    unrest = max(lengths(np.ptp(np.median(s - s[0], axis=1), axis=0)) for s in (before, after))
    rigid = _jacobians(centers)[..., :_DEPTH_SCALE]
    motion = np.linalg.lstsq(np.concatenate(rigid), steps.ravel(), rcond=1e-2)[0]
    unexplained = np.median(lengths(steps - rigid @ motion))
    if size < _KNOCK_TO_UNREST * unrest or unexplained > _MOST_UNEXPLAINED * size:
        return None
    return np.append(motion, np.zeros(len(_USUAL_SIGMAS) - len(motion)))
