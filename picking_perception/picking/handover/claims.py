"""Handing each arm one fruit at a time, and remembering how each attempt ended."""

import uuid
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Ints, Pose
from picking_perception.core.crop import Crop
from picking_perception.core.errors import PickingError
from picking_perception.core.frame import NANOSECOND
from picking_perception.core.geometry import squared_distances
from picking_perception.core.reasons import Reason, status_of
from picking_perception.core.spheres import Spheres
from picking_perception.core.targets import Targets
from picking_perception.picking.handover.bookings import Booking, Outcome, conflicts, point
from picking_perception.picking.handover.guard import Guard, Observation
from picking_perception.picking.handover.peers import Peers
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings

Event = Literal["claimed", "picked", "failed", "released", "lapsed", "void"]
_RECENT_REPORTS = 10
_SAME_FRUIT = 0.55
"""In diameters, between two cameras' centres. Two fruit cannot be nearer than about 0.85."""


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


class History(NamedTuple):
    """What the arms have done with one fruit."""

    fate: Reason | None
    failures: int


@dataclass
class _Hold:
    guard: Guard
    booking: Booking
    since_ns: int
    serial: int = 0
    """Under which the peers were asked."""

    @property
    def fruit_id(self) -> int:
        return int(self.guard.target.ids[0])


class Claims:
    """A claim is asked for, and then granted unless another node's has come in between."""

    def __init__(self, settings: PickingSettings, crop: Crop) -> None:
        self.peers = Peers(settings.target_frame)
        self.on_event: Callable[[str, Event, Claim], None] | None = None
        """Told of each claim and of its end, with the arm's name."""
        self.ended: dict[int, Reason] = {}
        """The fruit that this node's arms have picked, or failed on for good."""
        self.recent_reports: deque[bool] = deque(maxlen=_RECENT_REPORTS)
        self._settings, self._crop = settings, crop
        self._failures: Counter[int] = Counter()
        self._passed_over_ns: dict[tuple[str, int], int] = {}
        self._holds: dict[str, _Hold] = {}
        self._leaving: dict[str, Booking] = {}
        """The room of each arm's last claim, while the arm backs out of it."""

    @property
    def held_ids(self) -> dict[str, int]:
        return {arm: hold.fruit_id for arm, hold in self._holds.items()}

    @property
    def held(self) -> list[Targets]:
        return [hold.guard.target for hold in self._holds.values()]

    def reconfigure(self, settings: PickingSettings) -> None:
        self._settings = settings
        for hold in self._holds.values():
            hold.booking = replace(hold.booking, lapse_ns=self._lapse_ns(hold.since_ns))
        self._book()

    def reset(self, now_ns: int | None) -> None:
        for arm, hold in list(self._holds.items()):
            self._end(arm, "void", hold.since_ns)
        self.ended, self._failures, self._passed_over_ns = {}, Counter(), {}
        left, self._leaving = self._leaving, {}
        for arm, booking in left.items() if now_ns is not None else ():
            self._leave(arm, booking, now_ns or 0)
        self._book()
        self.peers.forget(self._settings.target_frame)

    def shift(self, new_from_old: Pose) -> None:
        """Odometry has jumped. That voids each claim, but its arm and its fruit are still there."""
        for hold in self._holds.values():
            hold.booking = hold.booking.moved(new_from_old)
        self._leaving = {arm: each.moved(new_from_old) for arm, each in self._leaving.items()}
        self._book()
        self.peers.shift(new_from_old)

    def histories(
        self, arm: str, ids: Ints, centers: Floats, diameters: Floats, now_ns: int
    ) -> list[History]:
        """Our own attempts are known by the fruit's id, and other nodes' by its place."""
        picked, failed, claimed = self._by_peers(centers, diameters, now_ns)
        held, found = self.held_ids.values(), []
        for row, fruit_id in enumerate(ids.tolist()):
            failures, fate = self._failures[fruit_id] + failed[row], self.ended.get(fruit_id)
            if fruit_id in held or claimed[row]:
                fate = Reason.CLAIMED
            elif picked[row]:
                fate = Reason.PICKED
            elif failed[row] and failures > self._settings.retries:
                fate = fate or Reason.FAILED
            elif (arm, fruit_id) in self._passed_over_ns:
                fate = fate or Reason.RELEASED
            found.append(History(fate, failures))
        return found

    def crossed(self, arm: str, spheres: Spheres, approaches: Floats, now_ns: int) -> Bools:
        """Which of this arm's paths come too near to another arm's, of this node or another."""
        others = [each for name, each in self._booked if name != arm and each.lapse_ns >= now_ns]
        if not (bookings := others + self.peers.bookings(now_ns)):
            return np.zeros(len(spheres), bool)
        return conflicts(*self._rooms(arm, spheres, approaches), bookings)

    def advance(self, now_ns: int) -> None:
        """Lets claims lapse, and offers passed-over fruit again, when their time is up."""
        for arm, hold in list(self._holds.items()):
            if now_ns > hold.booking.lapse_ns:
                self._passed_over_ns[arm, hold.fruit_id] = hold.booking.lapse_ns
                self._end(arm, "lapsed", hold.booking.lapse_ns)
        self._leaving = {a: each for a, each in self._leaving.items() if each.lapse_ns >= now_ns}
        earliest = now_ns - self._settings.pass_over_time / NANOSECOND
        self._passed_over_ns = {key: t for key, t in self._passed_over_ns.items() if t > earliest}

    def ask(
        self, arm: str, latest: tuple[Targets, Sensor] | None, now_ns: int, fruit_id: int | None
    ) -> None:
        """Holds the named fruit, or else the best of the arm's `latest` targets, until `grant`."""
        self.advance(now_ns)
        self._check_claimable(arm)
        targets, sensor = self._fresh(latest, now_ns)
        row = self._choose(arm, targets, now_ns, fruit_id)
        target = replace(targets[row : row + 1], reasons=(Reason.CLAIMED,))
        ends, radii = self._rooms(arm, target.spheres, target.approaches)
        start, center = map(point, ends[0])
        booking = Booking(
            claim=uuid.uuid4().hex,
            start=start,
            center=center,
            radius=float(radii[0]),
            lapse_ns=self._lapse_ns(now_ns),
            is_granted=False,
        )
        settings = self._settings.by_arm[arm]
        guard = Guard(target, targets, sensor, settings.tolerance_for(self._crop))
        hold = self._holds[arm] = _Hold(guard, booking, now_ns)
        hold.serial = self._book()

    def awaited(self, arm: str) -> list[str]:
        """The nodes that must still hear of what the arm has asked for."""
        return self.peers.awaited(self._holds[arm].serial) if arm in self._holds else []

    def grant(self, arm: str, now_ns: int) -> Claim | None:
        """None if the arm must ask again: a peer came first or is silent, or the path closed."""
        if not (hold := self._holds.get(arm)):
            return None
        own, target = hold.booking, hold.guard.target
        rivals = [each for each in self.peers.bookings(now_ns) if each.outranks(own)]
        is_taken = conflicts(np.array([[own.start, own.center]]), np.array([own.radius]), rivals)
        is_picked = self._by_peers(target.centers, target.diameters, now_ns)[0]
        if is_taken[0] or is_picked[0] or self.awaited(arm) or hold.guard.obstacle:
            self.retract(arm, now_ns)
            return None
        hold.booking = replace(own, is_granted=True)
        self._leaving.pop(arm, None)
        self._book()
        return self._tell(arm, hold, "claimed", now_ns)

    def retract(self, arm: str, now_ns: int) -> None:
        """Takes back what was asked for, and has not been granted."""
        if (hold := self._holds.get(arm)) and not hold.booking.is_granted:
            self._end(arm, "void", now_ns)

    def live(self, arm: str, now_ns: int) -> Claim | None:
        self.advance(now_ns)
        hold = self._holds.get(arm)
        return _claim_of(hold, now_ns) if hold and hold.booking.is_granted else None

    def check(self, arm: str, view: Observation) -> None:
        self._holds[arm].guard.check(view, self._settings.by_arm[arm])

    def report(self, arm: str, success: bool, now_ns: int) -> None:
        hold = self._granted(arm, now_ns)
        claim, center = hold.booking.claim, hold.booking.center
        self.peers.record(Outcome(claim=claim, center=center, picked=success, stamp_ns=now_ns))
        self.recent_reports.append(success)
        self._failures[hold.fruit_id] += not success
        if success or self._failures[hold.fruit_id] > self._settings.retries:
            self.ended[hold.fruit_id] = Reason.PICKED if success else Reason.FAILED
        self._end(arm, "picked" if success else "failed", now_ns)

    def release(self, arm: str, now_ns: int) -> None:
        hold = self._granted(arm, now_ns)
        self._passed_over_ns[arm, hold.fruit_id] = now_ns
        self._end(arm, "released", now_ns)

    def _by_peers(
        self, centers: Floats, diameters: Floats, now_ns: int
    ) -> tuple[list[bool], list[int], list[bool]]:
        """For each fruit: whether other nodes have picked it, how often failed, and hold it."""
        places, was_pick = self.peers.outcomes()
        bookings = self.peers.bookings(now_ns)
        booked = np.reshape([each.center for each in bookings if not each.is_ended], (-1, 3))
        if not len(places) and not len(booked):
            return [False] * len(centers), [0] * len(centers), [False] * len(centers)
        limits = np.square(_SAME_FRUIT * diameters)[:, None]
        tried, claimed = (squared_distances(centers, at) < limits for at in (places, booked))
        picked, failed = tried[:, was_pick].any(axis=1), tried[:, ~was_pick].sum(axis=1)
        return picked.tolist(), failed.tolist(), claimed.any(axis=1).tolist()

    def _choose(self, arm: str, targets: Targets, now_ns: int, fruit_id: int | None) -> int:
        """Claims have come and gone since the frame, so the fruit are judged by them again."""
        ids = targets.ids.tolist()
        histories = self.histories(arm, targets.ids, targets.centers, targets.diameters, now_ns)
        crossed = self.crossed(arm, targets.spheres, targets.approaches, now_ns)
        reasons = [
            past.fate or reason or (Reason.OTHER_ARM if is_crossed else None)
            for past, reason, is_crossed in zip(histories, targets.reasons, crossed, strict=True)
        ]
        if fruit_id is not None:
            if fruit_id < 0 or fruit_id not in ids:
                raise ClaimError(f"fruit {fruit_id} is not in the newest frame")
            if reason := reasons[ids.index(fruit_id)]:
                raise ClaimError(f"fruit {fruit_id} is not pickable ({reason.value})")
            return int(ids.index(fruit_id))
        if not (offered := [row for row, reason in enumerate(reasons) if reason is None]):
            tally = Counter(map(status_of, reasons))
            counts = ", ".join(f"{count} {status.value}" for status, count in tally.items())
            raise ClaimError(f"no fruit is pickable ({counts or 'none is in view'})")
        return min(offered, key=lambda row: histories[row].failures)

    def _rooms(self, arm: str, spheres: Spheres, approaches: Floats) -> tuple[Floats, Floats]:
        ends, radii = self._settings.by_arm[arm].gripper.capsules(spheres, approaches)
        return ends, radii + self._settings.arm_gap / 2

    def _lapse_ns(self, since_ns: int) -> int:
        return since_ns + round(self._settings.claim_timeout / NANOSECOND)

    def _check_claimable(self, arm: str) -> None:
        if not (self._settings.target_frame or self._settings.camera_is_fixed):
            raise ClaimError(
                "a claim needs a frame that stands still: set target_frame, or camera_is_fixed"
            )
        if not self._settings.tracking:
            raise ClaimError("a claim needs tracking, to tell one fruit from the next: turn it on")
        if hold := self._holds.get(arm):
            raise ClaimError(f"fruit {hold.fruit_id} is still claimed: report or release it first")

    def _fresh(self, latest: tuple[Targets, Sensor] | None, now_ns: int) -> tuple[Targets, Sensor]:
        if latest is None or (stamp_ns := latest[0].stamp_ns) is None:
            raise ClaimError("there is no target yet: no stamped frame has been processed")
        if abs(age := (now_ns - stamp_ns) * NANOSECOND) > self._settings.max_target_age:
            raise ClaimError(
                f"the targets are stale: the newest frame is {age:.2f} s old, and max_target_age "
                f"is {self._settings.max_target_age:g} s"
            )
        return latest

    def _granted(self, arm: str, now_ns: int) -> _Hold:
        if not self.live(arm, now_ns):
            raise ClaimError(
                "there is no live claim: none was made, it has ended, or it lapsed after "
                f"claim_timeout ({self._settings.claim_timeout:g} s)"
            )
        return self._holds[arm]

    def _end(self, arm: str, event: Event, now_ns: int) -> None:
        hold = self._holds.pop(arm)
        if hold.booking.is_granted:
            self._leave(arm, hold.booking, now_ns)
        self._book()
        if hold.booking.is_granted:
            self._tell(arm, hold, event, now_ns)

    def _leave(self, arm: str, booking: Booking, now_ns: int) -> None:
        if seconds := self._settings.withdraw_time:
            lapse_ns = now_ns + round(seconds / NANOSECOND)
            self._leaving[arm] = replace(booking, lapse_ns=lapse_ns, is_ended=True)

    @property
    def _booked(self) -> list[tuple[str, Booking]]:
        return [*self._leaving.items(), *((arm, h.booking) for arm, h in self._holds.items())]

    def _book(self) -> int:
        return self.peers.book(tuple(booking for _, booking in self._booked))

    def _tell(self, arm: str, hold: _Hold, event: Event, now_ns: int) -> Claim:
        claim = _claim_of(hold, now_ns)
        if self.on_event:
            self.on_event(arm, event, claim)
        return claim


def _claim_of(hold: _Hold, now_ns: int) -> Claim:
    seconds_left = (hold.booking.lapse_ns - now_ns) * NANOSECOND
    return Claim(hold.booking.claim, hold.guard.target, hold.guard.obstacle, seconds_left)
