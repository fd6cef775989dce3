"""How far a fit may be from the truth."""

import numpy as np

from picking_perception.calibration.adjustment import (
    CLOCK,
    DAMPING,
    Fit,
    static_jacobians,
    sums_by,
)
from picking_perception.core.arrays import Floats, Ints

_SIGMAS = 1.65
"""Nine errors in ten are within this, even if all of them lie along one axis."""
_STRETCHES = 10
_LEAST_GROUPS = 5
_LOCATOR_BIAS = np.diag([0.00015] * 3 + [0] * 3 + [0.0005, 0.0001]) ** 2
"""What misleads every sighting alike shows in no residual. Measured in simulation."""


def covariance_of(fit: Fit) -> Floats:
    """Of the unknowns: the model's, or what the data show wherever that is more.

    Sightings are not independent. A jackknife over fruit shows what misleads each view of one
    fruit; and one over stretches of time, what moves all fruit at once: wind, or a wrong pose.
    """
    information, scores = fit.normal_terms()
    ranks = np.unique(fit.keyframes, return_inverse=True)[1]
    stretches = ranks * _STRETCHES // (ranks.max() + 1)
    shown = _jackknife(information, scores, fit.fruit) + _jackknife(information, scores, stretches)
    # A robust weight falls as its residual grows, so the fit gives way more than the weights say.
    shown /= np.average((1 + 2 * fit.weights) / 3, weights=fit.weights) ** 2
    modelled = np.linalg.inv(information.sum(axis=0) + DAMPING)
    return np.asarray(_greater(modelled, shown) + _LOCATOR_BIAS)


def placement_error(fit: Fit, covariance: Floats) -> float:
    """The distance that a fruit is within nine times in ten, where the recording had fruit."""
    jacobians, static = static_jacobians(fit.points), covariance[: CLOCK.start, : CLOCK.start]
    return _SIGMAS * float(np.sqrt(np.sum(jacobians @ static * jacobians) / len(jacobians)))


def deviation(covariance: Floats, unknowns: slice) -> float:
    """The same bound for some of the unknowns, in their own unit."""
    return _SIGMAS * float(np.sqrt(np.trace(covariance[unknowns, unknowns])))


def _jackknife(information: Floats, scores: Floats, groups: Ints) -> Floats:
    """From the step that the fit would take without each group."""
    if (count := int(groups.max()) + 1) < _LEAST_GROUPS:
        return np.zeros_like(DAMPING)
    without = information.sum(axis=0) - sums_by(groups, information) + DAMPING
    steps = np.linalg.solve(without, sums_by(groups, scores)[..., None])[..., 0]
    return np.asarray(steps.T @ steps * (count - 1) / count)


def _greater(first: Floats, second: Floats) -> Floats:
    """Of two covariances, along each of the axes that they have in common."""
    root = np.linalg.cholesky(first)
    ratios, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, second).T))
    return np.asarray(root @ axes * np.maximum(ratios, 1) @ (root @ axes).T)
