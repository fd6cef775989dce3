"""The error of the camera's mount, from how still fruit seem to move as the camera does."""

from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints, Pose
from picking_perception.core.geometry import TINY, lengths, outer, traces, transformed
from picking_perception.picking.track.mount_errors import (
    DEPTH_SCALE,
    LEAST_ERROR,
    TRAVEL_SCALE,
    USUAL_SIGMAS,
    jacobians_at,
)

_LEAST_GAIN = 5.0
"""Times better than that, to which the motion must show an error for it to be fitted."""
_STEP, _LEAST_BASELINE = 0.04, 0.2
"""Metres that fruit must move in the camera's frame: for a new look, and to count at all."""
_LEAST_PAIRS, _MOST_PAIRS = 6, 60
_SIGNIFICANT = 5.0
"""Standard deviations. High, since fruit that are seen together share some of their errors."""
_CALM = 1.5
"""The most by which residuals exceed their covariances. A gust along the row looks like slip."""
_REWEIGHTINGS = 3
_CAUCHY_WIDTH, _MEDIAN_LENGTH = 3.0, 1.54
"""In standard deviations. The second is the median length of a normal vector of three."""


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
        self._errors = np.zeros(len(USUAL_SIGMAS))
        self._covariance: Floats = np.zeros((len(USUAL_SIGMAS),) * 2)
        self._is_calm = False
        self._information: Floats = np.zeros_like(self._covariance)

    def interrupt(self) -> None:
        """Odometry has jumped, so later views cannot be compared with earlier ones."""
        self._first.clear()

    def observe(self, ids: Ints, sightings: Array, pose: Pose, base: Floats | None) -> None:
        """`base` is where the arm stands. How far that has gone is known only as wheels know it."""
        marks = transformed(pose, np.eye(3))
        if not len(ids) or lengths(marks - self._last_marks).max() < _STEP:
            return
        self._last_marks, centers = marks, sightings["center"]
        jacobians = pose[:3, :3] @ jacobians_at(centers)
        jacobians[..., TRAVEL_SCALE] = 0 if base is None else base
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
        way = np.zeros(len(USUAL_SIGMAS))
        way[[TRAVEL_SCALE, DEPTH_SCALE]] = 1, -1
        error, sigma = abs(way @ self._errors), np.sqrt(way @ self._covariance @ way)
        return float(error) if self._is_calm and error > _SIGNIFICANT * sigma else 0.0

    def errors_at(self, centers: Floats) -> Floats:
        """How far each centre is surely misplaced. What the motion cannot show is not in it."""
        if not self.has_evidence:
            return np.zeros(len(centers))
        jacobians = jacobians_at(centers)
        shifts = jacobians @ self._errors
        sizes = lengths(shifts)
        gradients = np.einsum("nk,nkp->np", shifts, jacobians) / (sizes[:, None] + TINY)
        sigmas = np.sqrt(np.einsum("np,pq,nq->n", gradients, self._covariance, gradients))
        return np.asarray(sizes * (sizes > np.maximum(_SIGNIFICANT * sigmas, LEAST_ERROR)))

    def refutes(self, errors: Floats) -> bool:
        """Whether the motion would have shown those errors plainly, and shows none of the kind."""
        with_them, without = (
            float(misfit @ self._information @ misfit)
            for misfit in (self._errors - errors, self._errors)
        )
        return with_them > _SIGNIFICANT**2 * max(without, len(errors))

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
            self._information = np.einsum("n,nkp,nkq->pq", weights, jacobians, jacobians)
            self._covariance = _inverse_where_shown(self._information)
            self._errors = self._covariance @ np.einsum("n,nkp,nk->p", weights, jacobians, moves)
            residuals = moves - jacobians @ self._errors
        self._is_calm = scale < _CALM


def _inverse_where_shown(information: Floats) -> Floats:
    """A pseudo-inverse that leaves at zero each mix of errors that the motion hardly shows."""
    strengths, mixes = np.linalg.eigh(information * outer(USUAL_SIGMAS))
    shown = strengths > _LEAST_GAIN**2
    mixes = mixes[:, shown] * USUAL_SIGMAS[:, None]
    return np.asarray(mixes / strengths[shown] @ mixes.T)


def _baseline(first: _Glimpse, second: _Glimpse) -> float:
    return float(lengths(second.in_camera - first.in_camera))
