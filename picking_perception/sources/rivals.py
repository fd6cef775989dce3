"""Telling when two publishers give one coordinate frame different poses."""

import math
from collections import deque
from collections.abc import Sequence

_LEAST_STEP = 0.01
"""Metres, or quaternion units. Odometry's own noise is smaller."""
_QUICK_NS = 150_000_000
_EXACT = 0.1
"""Of a leap. At half that pace an arm can turn round too, but does not keep to two poses."""
_MEMORY_NS = 1_000_000_000
_REVERSALS = 3
"""A jump in odometry makes two at most."""


class Zigzag:
    """Interleaved publishers make a pose leap to and fro, faster than any robot could."""

    def __init__(self) -> None:
        self._reversals_ns: deque[int] = deque(maxlen=_REVERSALS)

    def note(self, stamps: Sequence[int], samples: Sequence[Sequence[float]]) -> None:
        """Takes four samples in a row, as they stand after a new one has come."""
        if len(samples) < 4 or (out := distance(samples[1], samples[2])) < _LEAST_STEP:
            return
        before, start, tip, end = samples
        is_back = (back := distance(tip, end)) >= _LEAST_STEP and distance(start, end) < max(
            out, back
        )
        # A robot that really turns round was already on its way a sample earlier.
        is_exact = max(distance(before, tip), distance(start, end)) < _EXACT * out
        is_quick = stamps[3] - stamps[1] < _QUICK_NS * (2 if is_exact else 1)
        is_sudden = distance(before, tip) < 1.5 * out and is_quick
        if is_back and is_sudden:
            self._reversals_ns.append(stamps[2])

    def note_twin(self, stamp_ns: int, first: Sequence[float], second: Sequence[float]) -> None:
        """Takes two samples that have the same stamp."""
        if distance(first, second) >= _LEAST_STEP:
            self._reversals_ns.extend([stamp_ns] * _REVERSALS)

    def note_rewind(self, stamp_ns: int, last: Sequence[float], new: Sequence[float]) -> None:
        """A publisher that lags another goes back each time, but unlike a looped bag it gains."""
        if self._reversals_ns and stamp_ns <= self._reversals_ns[-1]:
            self._reversals_ns.clear()
        if distance(last, new) >= _LEAST_STEP:
            self._reversals_ns.append(stamp_ns)

    def is_near(self, stamp_ns: int) -> bool:
        recent = self._reversals_ns
        is_dense = len(recent) == _REVERSALS and recent[-1] - recent[0] < _MEMORY_NS
        return is_dense and stamp_ns < recent[-1] + _MEMORY_NS


def distance(first: Sequence[float], second: Sequence[float]) -> float:
    """Between two poses (x, y, z, qx, qy, qz, qw). A quaternion and its negative are one turn."""
    if (apart := math.dist(first, second)) < 1:
        return apart
    return min(apart, math.dist(first, (*second[:3], *(-part for part in second[3:]))))
