"""Which unknowns the motion shows, and what motion would show the others."""

from dataclasses import dataclass

import numpy as np

from picking_perception.calibration.adjustment import (
    CLOCK,
    DEPTH_SCALE,
    ROTATION,
    TRANSLATION,
    Fit,
    sums_by,
)
from picking_perception.core.arrays import Floats
from picking_perception.core.geometry import lengths

_LEAST_TURN = 0.04
"""Radians, as a root mean square, while a fruit stays in view. Likewise the next two."""
_LEAST_TRAVEL = 0.02
"""As a share of the fruit's distance."""
_LEAST_CHANGE_OF_SPEED = 0.015
"""Metres a second."""
_ALONG_AN_AXIS = 0.97
"""The cosine from which a direction is named after an axis."""
_RIDGE = 1e-6
"""Keeps an unknown that nothing shows from taking the blame for the next, by rounding alone."""


@dataclass(frozen=True)
class Quantity:
    name: str
    cure: str
    excitation: float
    """How well the motion shows it, where 1 is just enough."""


def quantities(fit: Fit, mount_frame: str) -> list[Quantity]:
    """The mount's position and rotation, the depth's scale and the clock, as far as they show.

    This is geometry alone, and so the same for a long recording as for a short one: given enough
    frames, the noise of /tf would pass for motion. Each quantity is judged by what is left of its
    effect once those before it have explained what they can, so a missing motion is named once.
    """
    information = _unit_information(fit)
    sensitivities = {}
    for unknowns, least in (
        (TRANSLATION, _LEAST_TURN),
        (ROTATION, _LEAST_TRAVEL),
        (DEPTH_SCALE, _LEAST_TRAVEL),
        (CLOCK, _LEAST_CHANGE_OF_SPEED),
    ):
        before = slice(0, unknowns.start)
        shared = information[before, unknowns]
        explained = shared.T @ np.linalg.solve(information[before, before], shared)
        values, vectors = np.linalg.eigh(information[unknowns, unknowns] - explained)
        sensitivities[unknowns.start] = np.sqrt(np.abs(values)) / least, vectors

    def worst(unknowns: slice) -> float:
        return float(sensitivities[unknowns.start][0][0])

    def weak_axes(unknowns: slice) -> str | None:
        """None where more than one direction is weak."""
        values, vectors = sensitivities[unknowns.start]
        in_mount = fit.correction.mount[:3, :3] @ vectors[:, 0]
        return None if values[1] < 1 else _direction(in_mount, mount_frame)

    return [
        _position(weak_axes(TRANSLATION), worst(TRANSLATION), mount_frame),
        _rotation(weak_axes(ROTATION), worst(ROTATION), mount_frame),
        Quantity(
            "the depth's scale",
            f"move {mount_frame} 10 cm towards the fruit and away, and sideways, without turning",
            worst(DEPTH_SCALE),
        ),
        Quantity(
            "the clock's offset",
            "keep recording while it speeds up, slows down and reverses, at 10 cm/s or more",
            worst(CLOCK),
        ),
    ]


def _position(axis: str | None, excitation: float, frame: str) -> Quantity:
    if axis is None:
        cure = f"turn {frame} 15 degrees to each side, about two different axes"
        return Quantity("the camera's position", cure, excitation)
    cure = f"also turn or tilt {frame} 15 degrees to each side, about an axis across that one"
    return Quantity(f"the camera's position along {axis}", cure, excitation)


def _rotation(axis: str | None, excitation: float, frame: str) -> Quantity:
    if axis is None:
        cure = f"move {frame} 10 cm to each side, in two different directions"
        return Quantity("the camera's rotation", cure, excitation)
    cure = f"also move {frame} 10 cm to each side, in a direction across that axis"
    return Quantity(f"the camera's rotation about {axis}", cure, excitation)


def _direction(vector: Floats, frame: str) -> str:
    nearest = int(np.abs(vector).argmax())
    if abs(vector[nearest]) > _ALONG_AN_AXIS:
        return f"the {'xyz'[nearest]} axis of {frame}"
    x, y, z = (vector * np.sign(vector[nearest])).round(2) + 0.0
    return f"the axis ({x:g}, {y:g}, {z:g}) of {frame}"


def _unit_information(fit: Fit) -> Floats:
    """The mean square by which the unknowns move a fruit from view to view.

    Rotation and scale are counted in metres at the fruit's distance.
    """
    weights = fit.weights[:, None, None]
    means = sums_by(fit.fruit, weights * fit.jacobians) / sums_by(fit.fruit, weights)
    changes = fit.jacobians - means[fit.fruit]
    changes[..., ROTATION.start : DEPTH_SCALE.stop] /= np.median(lengths(fit.points))
    squares = np.einsum("nki,nkj->ij", weights * changes, changes) / weights.sum()
    return np.asarray(squares + _RIDGE * np.eye(len(squares)))
