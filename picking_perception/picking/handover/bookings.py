"""Claims and outcomes by their place in `target_frame`, as any arm or node can understand them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Pose
from picking_perception.core.geometry import distances_to_segments, transformed

Point = tuple[float, float, float]
_ALONG = np.linspace(0, 1, 33)[:, None]
"""Points of a path that are measured from. They are near enough to miss under a millimetre."""


@dataclass(frozen=True, kw_only=True)
class Booking:
    """The room that one claim holds: a capsule from the start of its path to its fruit."""

    claim: str
    start: Point
    center: Point
    radius: float
    """With half of `arm_gap`, so that nodes whose gaps differ still agree on a conflict."""
    lapse_ns: int
    is_granted: bool
    is_ended: bool = False
    """The fruit is free again, but the arm may still be backing out."""

    def moved(self, new_from_old: Pose) -> "Booking":
        start, center = transformed(new_from_old, np.array([self.start, self.center]))
        return replace(self, start=point(start), center=point(center))

    def outranks(self, other: "Booking") -> bool:
        """Of two that were asked for at once, every node gives way to the same one."""
        return self.is_granted or self.claim < other.claim


@dataclass(frozen=True, kw_only=True)
class Outcome:
    claim: str
    center: Point
    picked: bool
    stamp_ns: int


def point(values: Any) -> Point:
    x, y, z = map(float, values)
    return x, y, z


def conflicts(ends: Floats, radii: Floats, bookings: Sequence[Booking]) -> Bools:
    """Which capsules, with `ends` (n, 2, 3), overlap any of the bookings."""
    found = np.zeros(len(ends), bool)
    for booking in bookings:
        booked = np.array([[booking.start, booking.center]])
        # Both ways round, or two nodes might disagree by a hair.
        gaps = np.minimum(_gaps(booked, ends)[0], _gaps(ends, booked)[:, 0])
        found |= gaps < radii + booking.radius
    return found


def _gaps(first: Floats, second: Floats) -> Floats:
    points = first[:, :1] + _ALONG * (first[:, 1:] - first[:, :1])
    gaps = distances_to_segments(points.reshape(-1, 3), second)
    return np.asarray(gaps.reshape(len(first), len(_ALONG), len(second)).min(axis=1))
