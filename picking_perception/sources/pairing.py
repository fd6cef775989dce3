"""Finding the depth image that belongs to a colour image's stamp."""

from collections import deque
from typing import Generic, TypeVar

from picking_perception.core.errors import InputError
from picking_perception.sources.transforms import REWIND_NS

T = TypeVar("T")
_FASTEST_PERIOD_NS = 10_000_000
"""Assumed between depth images until their real pace is known."""
_SAME_MOMENT_NS, _OUT_OF_STEP_NS, _OTHER_CLOCK_NS = 1_000_000, 100_000_000, 1_000_000_000
"""The most by which stamps differ in a synchronised camera, in a free one, and on one clock."""


class PendingError(InputError):
    """Something that a frame needs is missing, but a later message may bring it."""


class LateDepthError(PendingError):
    """All depth so far is older than the colour image."""

    def __init__(self, behind: float) -> None:
        super().__init__(
            f"depth comes late or has stopped: the newest is {behind:.3f} s older than the colour"
        )
        self.behind = behind

    def advice(self, waited: float) -> str:
        """For a live image, which was given up after that many seconds."""
        return (
            f"{self}; if depth keeps coming, lighten the driver's load, or raise max_wait and "
            f"max_target_age above {waited + self.behind:.2f} s"
        )


class DepthHistory(Generic[T]):
    """The last few depth images, in order of their stamps."""

    def __init__(self, tolerance: float, capacity: int) -> None:
        self._tolerance_ns = round(tolerance * 1e9)
        self._entries: deque[tuple[int, T]] = deque(maxlen=capacity)
        self._periods_ns: deque[int] = deque(maxlen=16)
        self._is_in_step = False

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
            raise self._unpaired(stamp_ns, nearest_ns)
        period_ns = min(self._periods_ns, default=_FASTEST_PERIOD_NS)
        if not (final or has_passed or 2 * difference_ns <= period_ns):
            raise PendingError("a nearer depth image may still come")
        self._is_in_step = difference_ns <= _SAME_MOMENT_NS
        return depth

    def _unpaired(self, stamp_ns: int, nearest_ns: int) -> InputError:
        """A wider tolerance is advised only where it would not pair images of different moments."""
        gap_ns, has_passed = abs(nearest_ns - stamp_ns), self._entries[-1][0] >= stamp_ns
        if gap_ns <= _OTHER_CLOCK_NS and not has_passed:
            return LateDepthError(gap_ns / 1e9)
        if gap_ns > _OTHER_CLOCK_NS:
            cure = (
                "their clocks differ, unless one has stopped or comes that late: stamp both from "
                "one clock (check use_sim_time)"
            )
        elif len(self._entries) == self._entries.maxlen and self._entries[0][0] > stamp_ns:
            cure = "colour comes so late that its depth is gone: check the driver's load"
        elif self._is_in_step or gap_ns > _OUT_OF_STEP_NS:
            cure = "its own depth image is missing: if this lasts, give both the same frame rate"
        else:
            cure = (
                "if this lasts, they are out of step: synchronise the camera (enable_sync:=true "
                "on RealSense), or raise max_stamp_difference"
            )
        side = "later" if nearest_ns > stamp_ns else "earlier"
        return (InputError if has_passed else PendingError)(
            f"colour and depth stamps do not pair, the nearest depth being "
            f"{gap_ns / 1e9:.3f} s {side}; {cure}"
        )
