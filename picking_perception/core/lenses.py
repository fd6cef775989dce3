"""Lens distortion on the plane z = 1, with the formulas and coefficient order of ROS and OpenCV.

OpenCV's own functions also work out Jacobians (projecting) or stop after five steps (inverting),
so they are slow in one direction and miss by pixels in the other.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.errors import InputError

_TOLERANCE = 1e-5
"""On the plane z = 1: about a hundredth of a pixel."""
_MAX_STEPS = 20
_WIDEST_ANGLE = np.radians(85)


@lru_cache(maxsize=16)
def lens_for(model: str, coefficients: tuple[float, ...]) -> "Lens | None":
    """The lens of a CameraInfo, or None for an ideal pinhole."""
    # An equidistant lens bends rays even when all of its coefficients are zero.
    if model in ("equidistant", "fisheye") and not any(coefficients[4:]):
        return _Equidistant((*coefficients, 0, 0, 0, 0)[:4])
    if not any(coefficients):
        return None
    if model in ("plumb_bob", "rational_polynomial") and not any(coefficients[8:]):
        return _Rational((*coefficients, *[0] * 8)[:8])
    raise InputError(
        f"the lens model {model!r} with {len(coefficients)} coefficients is not understood: "
        "calibrate with plumb_bob, rational_polynomial or equidistant"
    )


def _series(coefficients: Sequence[float], value: Floats) -> Floats:
    """1 + c0 v + c1 v^2 + ..."""
    total = coefficients[-1] * value
    for coefficient in coefficients[-2::-1]:
        total = (total + coefficient) * value
    return total + 1


class Lens(ABC):
    """A lens's radius in the image against the ray's, tabulated as far as it keeps growing.

    Beyond that the polynomial folds back, and would bring points from outside into the image.
    """

    def __init__(self) -> None:
        radii = np.tan(np.linspace(1e-6, _WIDEST_ANGLE, 8192))
        with np.errstate(divide="ignore", invalid="ignore"):
            bent = radii * self._gain(radii * radii)
        growing = np.logical_and.accumulate(np.diff(bent, prepend=0) > 0)
        self._bent, self._inverse_gains = bent[growing], (radii / bent)[growing]
        self._widest_squared = float(radii[growing][-1] ** 2)

    @abstractmethod
    def _gain(self, squared: Floats) -> Floats:
        """The radius in the image over that of a ray with this squared radius."""

    def distort(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        gain = self._gain(np.minimum(x * x + y * y, self._widest_squared))
        return x * gain, y * gain

    def undistort(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        gain = np.interp(np.sqrt(x * x + y * y), self._bent, self._inverse_gains)
        return x * gain, y * gain


class _Equidistant(Lens):
    def __init__(self, coefficients: Sequence[float]) -> None:
        self._coefficients = coefficients
        super().__init__()

    def _gain(self, squared: Floats) -> Floats:
        radius = np.sqrt(np.maximum(squared, 1e-18))
        angle = np.arctan(radius)
        return np.asarray(angle * _series(self._coefficients, angle * angle) / radius)


class _Rational(Lens):
    """rational_polynomial, of which plumb_bob is the case with no denominator."""

    def __init__(self, coefficients: Sequence[float]) -> None:
        k1, k2, self._p1, self._p2, k3, *self._denominator = coefficients
        self._numerator = (k1, k2, k3)
        super().__init__()

    def _gain(self, squared: Floats) -> Floats:
        gain = _series(self._numerator, squared)
        return gain / _series(self._denominator, squared) if any(self._denominator) else gain

    def _tangential(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        squared, along = x * x + y * y, 2 * (self._p2 * x + self._p1 * y)
        return x * along + self._p2 * squared, y * along + self._p1 * squared

    def distort(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        (bent_x, bent_y), (shift_x, shift_y) = super().distort(x, y), self._tangential(x, y)
        return bent_x + shift_x, bent_y + shift_y

    def undistort(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        ray_x, ray_y = super().undistort(x, y)
        for _ in range(_MAX_STEPS if self._p1 or self._p2 else 0):
            shift_x, shift_y = self._tangential(ray_x, ray_y)
            last_x, last_y = ray_x, ray_y
            ray_x, ray_y = super().undistort(x - shift_x, y - shift_y)
            if not (np.abs(ray_x - last_x) + np.abs(ray_y - last_y) > _TOLERANCE).any():
                break
        return ray_x, ray_y
