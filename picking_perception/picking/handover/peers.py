"""What nodes with one `target_frame` tell each other: their claims, and how attempts ended.

A claim is granted only once every live peer has acknowledged it (Ricart and Agrawala 1981). Each
acknowledgement carries that peer's own claims, so two that conflict are known to both sides.
"""

import uuid
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Pose
from picking_perception.core.errors import InputError
from picking_perception.core.frame import NANOSECOND
from picking_perception.core.geometry import transformed
from picking_perception.picking.handover.bookings import Booking, Outcome, point

FORMAT = 1
MOST_OUTCOMES = 2000
_MOST_MISSED = 5
"""Our own heartbeats that may pass with no word from a peer, before it is no longer waited for."""
_CLOCK_SLACK_NS = 5_000_000_000
"""A node whose clock is further from ours is in another world, such as a bag's."""


@dataclass
class _Peer:
    name: str
    bookings: tuple[Booking, ...] = ()
    heard: int = -1
    """Its serial number, up to which we know all that it has said."""
    acknowledged: int = -1
    """The same of ours, as it tells us."""
    missed: int = 0


class Peers:
    def __init__(self, frame_id: str) -> None:
        self.frame_id = frame_id
        self.has_news = True
        """There is something that the peers have not been sent."""
        self._id, self._serial = uuid.uuid4().hex, 0
        self._bookings: tuple[Booking, ...] = ()
        self._outcomes: dict[str, tuple[int, Outcome]] = {}
        """Each with our serial number when it was learnt. A peer's are passed on too."""
        self._own: set[str] = set()
        self._peers: dict[str, _Peer] = {}
        self._moved: dict[str, Booking] = {}
        """Where peers' claims lie after jumps. A peer whose arm hides its view sees no jump."""
        self._foreign: tuple[Floats, Bools] | None = None

    @property
    def live(self) -> list[str]:
        return [peer.name for peer in self._live()]

    def awaited(self, serial: int) -> list[str]:
        """The live peers that have not yet acknowledged what `book` gave that number to."""
        return [peer.name for peer in self._live() if peer.acknowledged < serial]

    def bookings(self, now_ns: int) -> list[Booking]:
        """A silent peer's hold until they lapse: its arm may still be there."""
        found = [b for peer in self._peers.values() for b in peer.bookings if b.lapse_ns >= now_ns]
        moved = ((b, self._moved[b.claim]) for b in found if b.claim in self._moved)
        return found + [replace(b, start=copy.start, center=copy.center) for b, copy in moved]

    def outcomes(self) -> tuple[Floats, Bools]:
        """The places of other nodes' attempts, and whether each was a pick."""
        if self._foreign is None:
            found = [each for _, each in self._outcomes.values() if each.claim not in self._own]
            places = np.array([each.center for each in found]).reshape(-1, 3)
            self._foreign = places, np.array([each.picked for each in found], bool)
        return self._foreign

    def book(self, bookings: tuple[Booking, ...]) -> int:
        """States all of our claims. Returns the serial number under which they are sent."""
        if bookings != self._bookings:
            self._bookings, self._serial, self.has_news = bookings, self._serial + 1, True
        return self._serial

    def record(self, outcome: Outcome) -> None:
        self._own.add(outcome.claim)
        self._learn(outcome)

    def shift(self, new_from_old: Pose) -> None:
        """Odometry has jumped."""
        self._moved = {
            booking.claim: self._moved.get(booking.claim, booking).moved(new_from_old)
            for peer in self._peers.values()
            for booking in peer.bookings
        }
        for claim, (serial, outcome) in self._outcomes.items():
            center = point(transformed(new_from_old, np.array(outcome.center)))
            self._outcomes[claim] = serial, replace(outcome, center=center)
        self._foreign = None

    def forget(self, frame_id: str) -> None:
        """Whatever still holds is learnt again from the peers."""
        self.frame_id, self.has_news, self._foreign = frame_id, True, None
        self._outcomes.clear()
        self._own.clear()
        self._peers = {node: _Peer(p.name, missed=p.missed) for node, p in self._peers.items()}

    def heartbeat(self, now_ns: int) -> None:
        self.has_news = True
        for node, peer in list(self._peers.items()):
            peer.missed += 1
            if peer.missed > _MOST_MISSED and all(b.lapse_ns < now_ns for b in peer.bookings):
                del self._peers[node]

    def news(self, name: str, now_ns: int, *, is_last: bool = False) -> dict[str, Any]:
        """The message to send, as plain values. It has the outcomes that any live peer lacks."""
        self.has_news = False
        since = min((peer.acknowledged for peer in self._live()), default=self._serial)
        return {
            "format": FORMAT,
            "node": self._id,
            "name": name,
            "frame_id": self.frame_id,
            "stamp_ns": now_ns,
            "is_last": is_last,
            "serial": self._serial,
            "since": since,
            "heard": {node: peer.heard for node, peer in self._peers.items()},
            "claims": [asdict(each) for each in (*self._bookings, *self._orphans(now_ns))],
            "outcomes": [asdict(each) for at, each in self._outcomes.values() if at > since],
        }

    def hear(self, news: Any, now_ns: int) -> None:
        try:
            if news["format"] != FORMAT:
                raise InputError(f"{news['name']} is of another release: run the same on each node")
            is_here = news["frame_id"].lstrip("/") == self.frame_id.lstrip("/")
            if not is_here or news["node"] == self._id:
                return
            if (skew_ns := abs(news["stamp_ns"] - now_ns)) < _CLOCK_SLACK_NS:
                self._take(news, now_ns)
            elif news["stamp_ns"] and now_ns:  # Simulated time is 0 until /clock comes.
                raise InputError(
                    f"the clock of {news['name']} is {skew_ns * NANOSECOND:.0f} s from this "
                    "node's, so they do not share claims: synchronise them, or set peers_topic"
                )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"a message is not from a picking node ({error!r})") from error

    def _take(self, news: dict[str, Any], now_ns: int) -> None:
        bookings = tuple(_booking(**fields) for fields in news["claims"])
        outcomes = [_outcome(**fields) for fields in news["outcomes"]]
        acknowledged, serial = int(news["heard"].get(self._id, -1)), int(news["serial"])
        self.has_news |= news["node"] not in self._peers
        peer = self._peers.setdefault(news["node"], _Peer(str(news["name"])))
        self.has_news |= acknowledged < peer.acknowledged  # It has forgotten what it knew.
        peer.bookings, peer.acknowledged = bookings, acknowledged
        peer.missed = _MOST_MISSED + 1 if news["is_last"] else 0
        for outcome in outcomes:
            # One from the future is of an earlier turn of a looping bag.
            if outcome.stamp_ns < now_ns + _CLOCK_SLACK_NS:
                self._learn(outcome)
        if news["since"] <= peer.heard < serial:
            peer.heard, self.has_news = serial, True

    def _learn(self, outcome: Outcome) -> None:
        if outcome.claim not in self._outcomes:
            self._serial, self.has_news, self._foreign = self._serial + 1, True, None
            self._outcomes[outcome.claim] = self._serial, outcome
        if len(self._outcomes) > MOST_OUTCOMES:
            oldest = min(self._outcomes.values(), key=lambda entry: entry[1].stamp_ns)[1].claim
            del self._outcomes[oldest]
            self._own.discard(oldest)

    def _orphans(self, now_ns: int) -> list[Booking]:
        """Silent peers' claims. They are passed on, so that a node which starts again has them."""
        silent = (peer for peer in self._peers.values() if peer.missed > _MOST_MISSED)
        left = {b.claim: b for peer in silent for b in peer.bookings if b.lapse_ns >= now_ns}
        return [booking for booking in left.values() if booking.is_granted]

    def _live(self) -> list[_Peer]:
        return [peer for peer in self._peers.values() if peer.missed <= _MOST_MISSED]


def _booking(start: Any, center: Any, radius: Any, lapse_ns: Any, **rest: Any) -> Booking:
    return Booking(
        start=point(start),
        center=point(center),
        radius=float(radius),
        lapse_ns=int(lapse_ns),
        **rest,
    )


def _outcome(center: Any, stamp_ns: Any, **rest: Any) -> Outcome:
    return Outcome(center=point(center), stamp_ns=int(stamp_ns), **rest)
