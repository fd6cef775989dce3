"""Finding the depth image that belongs to a colour image's stamp."""

from collections import deque
from typing import Generic, TypeVar

from picking_perception.core.errors import InputError
from picking_perception.sources.transforms import REWIND_NS

T = TypeVar("T")
_FASTEST_PERIOD_NS = 10_000_000
"""Assumed between depth images until their real pace is known."""


class PendingError(InputError):
    """Something that a frame needs is missing, but a later message may bring it."""


class DepthHistory(Generic[T]):
    """The last few depth images, in order of their stamps."""

    def __init__(self, tolerance: float, capacity: int) -> None:
        self._tolerance_ns = round(tolerance * 1e9)
        self._entries: deque[tuple[int, T]] = deque(maxlen=capacity)
        self._periods_ns: deque[int] = deque(maxlen=16)

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, stamp_ns: int, depth: T) -> None:
        self.rewind(stamp_ns)
        if self._entries and stamp_ns > self._entries[-1][0]:
            self._periods_ns.append(stamp_ns - self._entries[-1][0])
        entries = sorted([*self._entries, (stamp_ns, depth)], key=lambda entry: entry[0])
        self._entries.clear()
        self._entries.extend(entries)

    def rewind(self, stamp_ns: int) -> None:
        """Forgets all images if they are from before time went back to the stamp."""
        if self._entries and self._entries[-1][0] > stamp_ns + REWIND_NS:
            self._entries.clear()

    def forget_before(self, stamp_ns: int) -> None:
        """Frees the images that no colour image from the stamp on can pair with."""
        while len(self._entries) > 1 and self._entries[0][0] < stamp_ns - self._tolerance_ns:
            self._entries.popleft()

    def nearest(self, stamp_ns: int, *, final: bool) -> T:
        """The depth nearest to the stamp, once no nearer one can come or `final` says none will."""
        nearest_ns, depth = min(self._entries, key=lambda entry: abs(entry[0] - stamp_ns))
        difference_ns = abs(nearest_ns - stamp_ns)
        has_passed = self._entries[-1][0] >= stamp_ns
        if difference_ns > self._tolerance_ns:
            cure = (
                "their clocks differ: stamp both from one clock (check use_sim_time)"
                if difference_ns > 1e9
                else "if this lasts, depth has stopped or is out of step: synchronise the camera "
                "(enable_sync:=true on RealSense), or raise max_stamp_difference"
            )
            side = "later" if nearest_ns > stamp_ns else "earlier"
            raise (InputError if has_passed else PendingError)(
                f"colour and depth stamps do not pair, the nearest depth being "
                f"{difference_ns / 1e9:.3f} s {side}; {cure}"
            )
        period_ns = min(self._periods_ns, default=_FASTEST_PERIOD_NS)
        if not (final or has_passed or 2 * difference_ns <= period_ns):
            raise PendingError("a nearer depth image may still come")
        return depth
