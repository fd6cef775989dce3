"""Robust bundle adjustment: the correction under which each fruit best stays in one place."""

from dataclasses import dataclass

import numpy as np

from picking_perception.calibration.association import UNMATCHED
from picking_perception.calibration.observations import (
    MAX_TIME_OFFSET,
    Correction,
    Observations,
    applied,
)
from picking_perception.core.arrays import Floats, Ints
from picking_perception.core.geometry import dot, lengths, rigid, unit

TRANSLATION, ROTATION, DEPTH_SCALE, CLOCK = slice(0, 3), slice(3, 6), slice(6, 7), slice(7, 8)
"""A step in the unknowns. The first two are in the optical frame, and the scale is a logarithm."""
DAMPING = np.diag(np.array([0.05] * 3 + [0.1] * 3 + [0.05, 0.1]) ** -2.0)
"""Holds still what the motion does not show. It weighs on steps, so it biases no result."""
_DEGREES_OF_FREEDOM = 4
"""Of the Student's t distribution that errors are taken to follow."""
_RANGE_BIAS = 0.001
"""Metres. Only a fruit's near side is seen, so its shape misleads each view's range alike."""
_MEDIAN_CHI_SQUARE = 2.37
"""With three degrees of freedom."""
_POOLED_SIGHTINGS = 5
"""The scatter of all fruit counts as so many sightings towards the scatter of each."""
_LEAST_SIGMA = 0.0002
_MAX_ITERATIONS = 30
_SETTLED = 1e-5
"""A step this small ends the search, in metres, radians and seconds."""


@dataclass(frozen=True)
class Fit:
    """The least-squares problem at one correction. Each array has a row for each sighting."""

    correction: Correction
    fruit: Ints
    keyframes: Ints
    points: Floats
    """Where its fruit is, in the optical frame."""
    residuals: Floats
    """From its fruit to the sighting, in the target frame."""
    jacobians: Floats
    """(n, 3, 8): how the unknowns move the sighting in the target frame."""
    precisions: Floats
    weights: Floats
    """Robust: near 1 for a sighting that fits, and near 0 for an outlier."""
    sights: Floats
    """The line of sight, in the target frame."""

    @property
    def scatter(self) -> float:
        """The median distance between a sighting and its fruit."""
        return float(np.median(lengths(self.residuals)))

    def normal_terms(self) -> tuple[Floats, Floats]:
        """Each sighting's information (n, 8, 8) and score (n, 8), with the fruit eliminated.

        A fruit's own unknowns are its place and the bias of its range: the Schur complement.
        """
        weights = self.precisions * self.weights[:, None, None]
        own = np.concatenate([np.tile(np.eye(3), (len(weights), 1, 1)), self.sights[..., None]], 2)
        both = np.concatenate([self.jacobians, self.residuals[..., None]], axis=2)
        weighted = own.transpose(0, 2, 1) @ weights
        normal = sums_by(self.fruit, weighted @ own)
        normal += np.diag([1e-9, 1e-9, 1e-9, _RANGE_BIAS**-2])
        absorbed = np.linalg.solve(normal, sums_by(self.fruit, weighted @ both))[self.fruit]
        left = both - own @ absorbed
        terms = left.transpose(0, 2, 1) @ weights @ left
        bias, shares = absorbed[:, 3], 1 / np.bincount(self.fruit)[self.fruit]
        terms += np.einsum("n,ni,nj->nij", shares / _RANGE_BIAS**2, bias, bias)
        return terms[:, :-1, :-1], terms[:, :-1, -1]


def adjust(seen: Observations, fruit: Ints, correction: Correction) -> Fit | None:
    """Iteratively reweighted Gauss-Newton, from `correction`. None with no fruit to go by."""
    fit = None
    for _ in range(_MAX_ITERATIONS):
        if (fit := linearised(seen, fruit, correction)) is None:
            break
        information, scores = fit.normal_terms()
        step = -np.linalg.solve(information.sum(axis=0) + DAMPING, scores.sum(axis=0))
        if np.abs(step).max() < _SETTLED:
            break
        time_offset = correction.time_offset + step[CLOCK].item()
        correction = Correction(
            mount=correction.mount @ rigid(step[TRANSLATION], step[ROTATION]),
            time_offset=min(max(time_offset, -MAX_TIME_OFFSET), MAX_TIME_OFFSET),
            depth_factor=correction.depth_factor * np.exp(step[DEPTH_SCALE]).item(),
        )
    return fit


def linearised(seen: Observations, fruit: Ints, correction: Correction) -> Fit | None:
    cameras = seen.cameras(correction)
    used = (fruit != UNMATCHED) & cameras.known[seen.keyframes]
    if not used.any():
        return None
    seen, fruit = seen[used], np.unique(fruit[used], return_inverse=True)[1]
    poses, rates = cameras.poses[seen.keyframes], cameras.pose_rates[seen.keyframes]
    rotations, measured = poses[:, :3, :3], correction.depth_factor * seen.centers
    placed = applied(poses, measured)
    places = np.column_stack([_medians_by(fruit, axis) for axis in placed.T])[fruit]
    residuals = placed - places
    sway = _scatter_covariances(fruit, residuals)
    precisions = np.linalg.inv(rotations @ seen.covariances @ rotations.transpose(0, 2, 1) + sway)
    squares = np.einsum("ni,nij,nj->n", residuals, precisions, residuals)
    # Taken at the fruit, not the sighting: noise in the Jacobian would shrink the depth's scale.
    points = np.einsum("nji,nj->ni", rotations, places - poses[:, :3, 3])
    jacobians = np.concatenate(
        [rotations @ static_jacobians(points), applied(rates, points)[..., None]], axis=2
    )
    return Fit(
        correction=correction,
        fruit=fruit,
        keyframes=seen.keyframes,
        points=points,
        residuals=residuals,
        jacobians=jacobians,
        precisions=precisions,
        weights=_DEGREES_OF_FREEDOM / (_DEGREES_OF_FREEDOM + squares),
        sights=unit(places - poses[:, :3, 3]),
    )


def static_jacobians(points: Floats) -> Floats:
    """(n, 3, 7): how all unknowns but the clock move points, in the optical frame."""
    jacobians = np.empty((len(points), 3, CLOCK.start))
    jacobians[..., TRANSLATION] = np.eye(3)
    jacobians[..., ROTATION] = np.cross(np.eye(3), points[:, None]).transpose(0, 2, 1)
    jacobians[..., DEPTH_SCALE] = points[..., None]
    return jacobians


def sums_by(labels: Ints, values: Floats) -> Floats:
    columns = values.reshape(len(values), -1).T
    sums = np.array([np.bincount(labels, column) for column in columns], float).T
    return sums.reshape(-1, *values.shape[1:])


def _medians_by(labels: Ints, values: Floats) -> Floats:
    ordered, counts = values[np.lexsort((values, labels))], np.bincount(labels)
    starts = counts.cumsum() - counts
    return np.asarray((ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2)


def _scatter_covariances(fruit: Ints, residuals: Floats) -> Floats:
    """Each fruit has its own size of scatter, so that one that sways counts for less.

    All share its shape, since wind moves them along the ground more than up and down.
    """
    variances = dot(residuals, residuals) / _MEDIAN_CHI_SQUARE
    counts = np.bincount(fruit)
    pooled = counts * _medians_by(fruit, variances) + _POOLED_SIGHTINGS * np.median(variances)
    sizes = (pooled / (counts + _POOLED_SIGHTINGS) + _LEAST_SIGMA**2)[fruit]
    shape = (residuals.T / (sizes + variances)) @ residuals + np.eye(3)
    return np.asarray(sizes[:, None, None] * shape * 3 / np.trace(shape))
