"""Handing one fruit at a time to the arm, and remembering how each attempt ended."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.errors import PickingError
from picking_perception.core.geometry import lengths
from picking_perception.core.targets import Status, Targets
from picking_perception.picking.clearance import MARGIN, meets_fruit
from picking_perception.picking.settings import PickingSettings

_AS_WELL_SEEN = 0.85


class ClaimError(PickingError):
    """A claim, report or release is refused."""


@dataclass
class _Claim:
    target: Targets
    since_ns: int
    visible: float
    checked_at: Floats
    """The centre for which the approach was found clear."""
    vanished: bool = False
    obstructed: bool = False


class Claims:
    def __init__(self, settings: PickingSettings) -> None:
        self.settings = settings
        self.ended: dict[int, Status] = {}
        """The fruit that are picked, or have failed for good."""
        self._failures: Counter[int] = Counter()
        self._passed_over_ns: dict[int, int] = {}
        self._claim: _Claim | None = None

    @property
    def held_id(self) -> int | None:
        return int(self._claim.target.ids[0]) if self._claim else None

    def status(self, fruit_id: int) -> Status | None:
        """The status that the arm's doings give a fruit, if any."""
        if fruit_id == self.held_id:
            return Status.CLAIMED
        if fruit_id in self._passed_over_ns:
            return Status.OUT_OF_REACH  # the arm found no way to it
        return self.ended.get(fruit_id)

    def failures(self, fruit_id: int) -> int:
        return self._failures[fruit_id]

    def advance(self, now_ns: int) -> None:
        """Lets a claim lapse, and offers passed-over fruit again, when their time is up."""
        if self._claim:
            lapse_ns = self._claim.since_ns + round(self.settings.claim_timeout * 1e9)
            if now_ns > lapse_ns:
                self._passed_over_ns[self._end()] = lapse_ns
        earliest = now_ns - self.settings.pass_over_time * 1e9
        self._passed_over_ns = {i: t for i, t in self._passed_over_ns.items() if t > earliest}

    def claim(self, latest: Targets | None, now_ns: int) -> Targets:
        self.advance(now_ns)
        self._check_claimable()
        if latest is None or latest.stamp_ns is None:
            raise ClaimError("there is no target yet: no stamped frame has been processed")
        age = (now_ns - latest.stamp_ns) / 1e9
        if abs(age) > self.settings.max_target_age:
            raise ClaimError(
                f"the targets are stale: the newest frame is {age:.2f} s old, and max_target_age "
                f"is {self.settings.max_target_age:g} s"
            )
        ids = latest.ids.tolist()
        statuses = [self.status(i) or s for i, s in zip(ids, latest.statuses, strict=True)]
        offered = [row for row, status in enumerate(statuses) if status is Status.PICKABLE]
        if not offered:
            counts = ", ".join(f"{n} {status.value}" for status, n in Counter(statuses).items())
            raise ClaimError(f"no fruit is pickable ({counts or 'none is in view'})")
        row = min(offered, key=lambda row: self.failures(ids[row]))
        target = replace(latest[row : row + 1], statuses=(Status.CLAIMED,))
        self._claim = _Claim(target, now_ns, float(target.visible[0]), target.centers[0])
        return self._claim.target

    def claimed(self, now_ns: int) -> Targets | None:
        self.advance(now_ns)
        claim = self._claim
        return claim.target if claim and not (claim.vanished or claim.obstructed) else None

    def refine(self, latest: Targets, others: Floats, *, precise: bool, vanished: bool) -> None:
        """Follows the claimed fruit while it is well seen. The approach stays: the arm is on it.

        `others` holds the centre and radius of each known fruit, in the frame of `latest`.
        """
        if not self._claim:
            return
        self._claim.vanished = vanished
        if not precise:
            return
        held, seen = self._claim.target, latest[np.flatnonzero(latest.ids == self.held_id)]
        # As the gripper comes into view it hides the fruit, and those estimates are worse.
        if seen.visible[0] >= _AS_WELL_SEEN * self._claim.visible:
            self._claim.target = replace(
                seen,
                approaches=held.approaches,
                orientations=held.orientations,
                surfaces=seen.centers + held.surfaces - held.centers,
            )
            # The path moves with the centre. Only fruit are looked for on it: the arm is there now.
            sphere = np.column_stack([seen.centers, lengths(held.surfaces - held.centers)])
            self._claim.obstructed = bool(
                lengths(seen.centers[0] - self._claim.checked_at) > MARGIN
                and meets_fruit(self.settings, sphere, held.approaches[None], others)[0, 0]
            )

    def report(self, success: bool, now_ns: int) -> None:
        self.advance(now_ns)
        fruit_id = self._end()
        if success:
            self.ended[fruit_id] = Status.PICKED
            return
        self._failures[fruit_id] += 1
        if self._failures[fruit_id] > self.settings.retries:
            self.ended[fruit_id] = Status.FAILED

    def release(self, now_ns: int) -> None:
        self.advance(now_ns)
        self._passed_over_ns[self._end()] = now_ns

    def _check_claimable(self) -> None:
        if not (self.settings.target_frame or self.settings.camera_is_fixed):
            raise ClaimError(
                "a claim needs a frame that stands still: set target_frame, or camera_is_fixed"
            )
        if not self.settings.tracking:
            raise ClaimError("a claim needs tracking, to tell one fruit from the next: turn it on")
        if self._claim:
            raise ClaimError(f"fruit {self.held_id} is still claimed: report or release it first")

    def _end(self) -> int:
        fruit_id, self._claim = self.held_id, None
        if fruit_id is None:
            raise ClaimError(
                "there is no live claim: none was made, it has ended, or it lapsed after "
                f"claim_timeout ({self.settings.claim_timeout:g} s)"
            )
        return fruit_id
