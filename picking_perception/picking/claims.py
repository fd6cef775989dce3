"""Handing one fruit at a time to the arm, and remembering how each attempt ended."""

import uuid
from collections import Counter
from dataclasses import dataclass, replace

from picking_perception.core.crop import Crop
from picking_perception.core.errors import PickingError
from picking_perception.core.reasons import Reason, status_of
from picking_perception.core.targets import Targets
from picking_perception.picking.guard import Guard, Observation
from picking_perception.picking.settings import PickingSettings


class ClaimError(PickingError):
    """A claim, report or release is refused."""


@dataclass(frozen=True)
class Claim:
    """A live claim, as it stands at one moment."""

    id: str
    """No other claim has it, from this node or another."""
    target: Targets
    """As last refined."""
    obstacle: Reason | None
    """Why the arm must not go on, for now or for good."""
    seconds_left: float


class Claims:
    def __init__(self, settings: PickingSettings, crop: Crop) -> None:
        self.settings, self._crop = settings, crop
        self.ended: dict[int, Reason] = {}
        """The fruit that are picked, or have failed for good."""
        self._failures: Counter[int] = Counter()
        self._passed_over_ns: dict[int, int] = {}
        self._guard: Guard | None = None
        self._id, self._since_ns = "", 0

    @property
    def held_id(self) -> int | None:
        return int(self._guard.target.ids[0]) if self._guard else None

    def fate(self, fruit_id: int) -> Reason | None:
        """The reason that the arm's doings give a fruit, if any."""
        if fruit_id == self.held_id:
            return Reason.CLAIMED
        if fruit_id in self._passed_over_ns:
            return Reason.RELEASED
        return self.ended.get(fruit_id)

    def failures(self, fruit_id: int) -> int:
        return self._failures[fruit_id]

    def advance(self, now_ns: int) -> None:
        """Lets a claim lapse, and offers passed-over fruit again, when their time is up."""
        if self._guard and now_ns > self._lapse_ns:
            self._passed_over_ns[self._end()] = self._lapse_ns
        earliest = now_ns - self.settings.pass_over_time * 1e9
        self._passed_over_ns = {i: t for i, t in self._passed_over_ns.items() if t > earliest}

    def claim(self, latest: Targets | None, now_ns: int) -> Claim:
        self.advance(now_ns)
        self._check_claimable()
        if latest is None or latest.stamp_ns is None:
            raise ClaimError("there is no target yet: no stamped frame has been processed")
        if latest.fault:
            raise ClaimError(f"no target is on offer: {latest.fault}")
        age = (now_ns - latest.stamp_ns) / 1e9
        if abs(age) > self.settings.max_target_age:
            raise ClaimError(
                f"the targets are stale: the newest frame is {age:.2f} s old, and max_target_age "
                f"is {self.settings.max_target_age:g} s"
            )
        ids = latest.ids.tolist()
        reasons = [self.fate(i) or reason for i, reason in zip(ids, latest.reasons, strict=True)]
        offered = [row for row, reason in enumerate(reasons) if reason is None]
        if not offered:
            tally = Counter(map(status_of, reasons))
            counts = ", ".join(f"{count} {status.value}" for status, count in tally.items())
            raise ClaimError(f"no fruit is pickable ({counts or 'none is in view'})")
        row = min(offered, key=lambda row: self.failures(ids[row]))
        target = replace(latest[row : row + 1], reasons=(Reason.CLAIMED,))
        self._guard = Guard(target, self.settings.tolerance_for(self._crop))
        self._id, self._since_ns = uuid.uuid4().hex, now_ns
        return Claim(self._id, target, None, self.settings.claim_timeout)

    def live(self, now_ns: int) -> Claim | None:
        self.advance(now_ns)
        if not (guard := self._guard):
            return None
        return Claim(self._id, guard.target, guard.obstacle, (self._lapse_ns - now_ns) / 1e9)

    def check(self, view: Observation) -> None:
        if self._guard:
            self._guard.check(view, self.settings)

    def report(self, success: bool, now_ns: int) -> None:
        self.advance(now_ns)
        fruit_id = self._end()
        if success:
            self.ended[fruit_id] = Reason.PICKED
            return
        self._failures[fruit_id] += 1
        if self._failures[fruit_id] > self.settings.retries:
            self.ended[fruit_id] = Reason.FAILED

    def release(self, now_ns: int) -> None:
        self.advance(now_ns)
        self._passed_over_ns[self._end()] = now_ns

    @property
    def _lapse_ns(self) -> int:
        return self._since_ns + round(self.settings.claim_timeout * 1e9)

    def _check_claimable(self) -> None:
        if not (self.settings.target_frame or self.settings.camera_is_fixed):
            raise ClaimError(
                "a claim needs a frame that stands still: set target_frame, or camera_is_fixed"
            )
        if not self.settings.tracking:
            raise ClaimError("a claim needs tracking, to tell one fruit from the next: turn it on")
        if self._guard:
            raise ClaimError(f"fruit {self.held_id} is still claimed: report or release it first")

    def _end(self) -> int:
        fruit_id, self._guard = self.held_id, None
        if fruit_id is None:
            raise ClaimError(
                "there is no live claim: none was made, it has ended, or it lapsed after "
                f"claim_timeout ({self.settings.claim_timeout:g} s)"
            )
        return fruit_id
