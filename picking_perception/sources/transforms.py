"""The tree of coordinate frames over time, with tf2's results and no need of ROS."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from picking_perception.core.arrays import Pose
from picking_perception.core.errors import TransformError
from picking_perception.sources.decoding import Message, frame_of, stamp_of
from picking_perception.sources.rivals import Zigzag, distance

HISTORY_NS = 10_000_000_000
REWIND_NS = 200_000_000
"""A stamp further than this behind its predecessor means that time went back."""
_MAX_SAMPLES = 20_000
_OUTAGE_NS = 250_000_000
_SILENT_NS = 2_000_000_000
"""After this long, a publisher no longer disputes a frame with another."""
_UNEVEN = 3
"""Where one gap between samples is this many times another, a cubic would magnify their noise."""
_STILL = 0.001
"""Metres, or quaternion units, within which a frame is taken not to have moved."""

_Sample: TypeAlias = tuple[float, ...]
"""A translation (x, y, z) and a unit quaternion (x, y, z, w)."""


class TransformPendingError(TransformError):
    """The transform is not known yet, but a later message may bring it."""


@dataclass
class _Link:
    """The poses of one frame in its parent, in order of time."""

    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    samples: list[_Sample] = field(default_factory=list)
    zigzag: Zigzag = field(default_factory=Zigzag)
    is_ahead: bool = False
    """Read ahead of its turn in a recording."""
    was_used: bool = False
    is_disputed: bool = False
    """A second static pose came before the first was used. One that comes later is an update."""

    def insert(self, stamp_ns: int, sample: _Sample) -> None:
        place = bisect_left(self.stamps, stamp_ns)
        if place < len(self.stamps) and self.stamps[place] == stamp_ns:
            self.zigzag.note_twin(stamp_ns, self.samples[place], sample)
            return
        self.stamps.insert(place, stamp_ns)
        self.samples.insert(place, sample)
        around = slice(max(min(place - 2, len(self.stamps) - 4), 0), place + 2)
        self.zigzag.note(self.stamps[around], self.samples[around])
        # One sample from before the history stays, so that slow publishers can be interpolated.
        expired = bisect_left(self.stamps, self.stamps[-1] - HISTORY_NS) - 1
        expired = max(expired, len(self.stamps) - _MAX_SAMPLES, 0)
        del self.stamps[:expired], self.samples[:expired]

    def at(self, stamp_ns: int, *, cubic: bool) -> Pose:
        name, self.was_used = f"the transform from {self.parent} to {self.child}", True
        if self.is_disputed or self.zigzag.is_near(stamp_ns):
            raise _two_publishers(self)
        if self.static:
            return _matrix(self.samples[0])
        after = bisect_left(self.stamps, stamp_ns)
        if after == len(self.stamps):
            raise TransformPendingError(
                f"{name} ends {(stamp_ns - self.stamps[-1]) / 1e9:.3f} s before the image: "
                "its publisher has stopped, lags, or uses another clock (check use_sim_time)"
            )
        if self.stamps[after] == stamp_ns:
            return _matrix(self.samples[after])
        if after == 0:
            raise TransformError(
                f"{name} begins {(self.stamps[0] - stamp_ns) / 1e9:.3f} s after the image: "
                "if this lasts, its publisher uses another clock (check use_sim_time)"
            )
        first, second = self.samples[after - 1 : after + 1]
        gap_ns = self.stamps[after] - self.stamps[after - 1]
        if self._is_outage(gap_ns) and math.dist(first, second) > _STILL:
            raise TransformError(
                f"{name} was not published for {gap_ns / 1e9:.2f} s while it moved: "
                "check its publisher"
            )
        around = slice(max(after - 2, 0), after + 2)
        if cubic and _is_even(self.stamps[around]):
            return _matrix(_on_cubic(self.stamps[around], self.samples[around], stamp_ns))
        return _matrix(_between(first, second, (stamp_ns - self.stamps[after - 1]) / gap_ns))

    def _is_outage(self, gap_ns: int) -> bool:
        """Whether the gap is long, and unlike this publisher's usual pace."""
        return gap_ns > _OUTAGE_NS and bool(gap_ns > 3 * np.quantile(np.diff(self.stamps), 0.25))


def _two_publishers(link: _Link) -> TransformError:
    return TransformError(
        f"two publishers disagree on the transform from {link.parent} to {link.child}: "
        "stop one of them, and if it was on /tf_static, start the node again"
    )


class TransformBuffer:
    """Interpolates as tf2 does, but never across an outage, and never takes the latest instead."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        self._rivals: dict[str, _Link] = {}
        """For a child, the link from another parent or topic that its newest one displaced."""

    def add(self, message: Message, *, static: bool, ahead: bool = False) -> None:
        """Takes in a TransformStamped. Like tf2, it passes over one that is no rigid transform."""
        parent, child = frame_of(message), message.child_frame_id.lstrip("/")
        shift, turn = message.transform.translation, message.transform.rotation
        norm = math.hypot(turn.x, turn.y, turn.z, turn.w)
        is_rigid = abs(norm - 1) < 0.01 and math.isfinite(shift.x + shift.y + shift.z)
        if not (is_rigid and parent and child and parent != child):
            return
        stamp_ns = stamp_of(message)
        quaternion = (turn.x / norm, turn.y / norm, turn.z / norm, turn.w / norm)
        sample = (shift.x, shift.y, shift.z, *quaternion)
        link = self._take_link(parent, child, static)
        if link is None or static or stamp_ns < link.stamps[-1] - REWIND_NS:
            earlier, link = link, _Link(parent, child, static, is_ahead=ahead)
            if earlier and not static:
                link.zigzag = earlier.zigzag
                link.zigzag.note_rewind(stamp_ns, earlier.samples[-1], sample)
            if static and earlier and not earlier.is_ahead:
                is_same = distance(earlier.samples[0], sample) <= _STILL
                link.was_used = earlier.was_used
                link.is_disputed = earlier.is_disputed or not (is_same or earlier.was_used or ahead)
        link.insert(stamp_ns, sample)
        self._links[child] = link

    def _take_link(self, parent: str, child: str, static: bool) -> _Link | None:
        """The link that such a message goes on. Another that is in use becomes the rival."""
        link, rival = self._links.get(child), self._rivals.get(child)
        if link is None or (link.parent, link.static) == (parent, static):
            return link
        if not (link.is_ahead and static):
            self._rivals[child] = link
        return rival if rival and (rival.parent, rival.static) == (parent, static) else None

    def rewind(self, stamp_ns: int) -> None:
        """Time went back to the stamp: forgets the moving frames last heard of before it did."""
        self._links, self._rivals = (
            {
                child: link
                for child, link in links.items()
                if link.static or link.stamps[-1] <= stamp_ns + REWIND_NS
            }
            for links in (self._links, self._rivals)
        )
        for child in self._rivals.keys() - self._links.keys():
            self._links[child] = self._rivals.pop(child)

    def children_of(self, name: str) -> list[str]:
        """All frames below it, however far."""
        return [child for child in self._links if name in self.ancestry(child)[1:]]

    def root_of(self, name: str) -> str | None:
        """None for a frame that is not on /tf."""
        is_known = any(name in (link.parent, link.child) for link in self._links.values())
        return self.ancestry(name)[-1] if is_known else None

    def lookup(self, target: str, source: str, stamp_ns: int, *, cubic: bool = False) -> Pose:
        """`target_from_source` at the stamp.

        Straight lines between samples cut the corners of a curved path, and `cubic` does not. It
        takes a sample more on each side, so its answer may change until that has come.
        """
        target, source = target.lstrip("/"), source.lstrip("/")
        self._settle_rivals(stamp_ns)
        above_target, above_source = self.ancestry(target), self.ancestry(source)
        shared = next((name for name in above_source if name in above_target), None)
        for above in (above_source, above_target):
            for child in above[: above.index(shared) if shared else None]:
                self._refuse_rivalry(child)
        if shared is None:
            known = sorted({*self._links, *(link.parent for link in self._links.values())})
            cure = (
                f"the frames that exist are {', '.join(known[:40])}"
                if known
                else "nothing has come on /tf or /tf_static"
            )
            raise TransformPendingError(f"no transform joins {target!r} and {source!r}: {cure}")
        shared_from_target, shared_from_source = (
            self._chain(above[: above.index(shared)], stamp_ns, cubic=cubic)
            for above in (above_target, above_source)
        )
        return np.linalg.solve(shared_from_target, shared_from_source)

    def _settle_rivals(self, stamp_ns: int) -> None:
        """A publisher that has fallen silent leaves the frame to the other."""
        for child, rival in list(self._rivals.items()):
            for silent, other in ((rival, self._links[child]), (self._links[child], rival)):
                if not silent.static and silent.stamps[-1] < stamp_ns - _SILENT_NS:
                    self._links[child] = other
                    del self._rivals[child]
                    break

    def _refuse_rivalry(self, child: str) -> None:
        if (rival := self._rivals.get(child)) is None:
            return
        link = self._links[child]
        if rival.parent != link.parent:
            first, second = sorted((rival.parent, link.parent))
            raise TransformError(
                f"the frame {child!r} has two parents, {first!r} and {second!r}: keep one. Attach "
                "a camera by its driver's root frame, and start a ZED with publish_tf:=false. "
                "Then start the node again"
            )
        if distance(link.samples[-1], rival.samples[-1]) > _STILL:
            raise _two_publishers(link)

    def ancestry(self, name: str) -> list[str]:
        """The frame, its parent, and so on up to the root."""
        names = [name]
        while (link := self._links.get(names[-1])) and link.parent not in names:
            names.append(link.parent)
        return names

    def _chain(self, children: list[str], stamp_ns: int, *, cubic: bool) -> Pose:
        pose: Pose = np.eye(4)
        for child in children:
            pose = self._links[child].at(stamp_ns, cubic=cubic) @ pose
        return pose


def _between(first: _Sample, second: _Sample, share: float) -> _Sample:
    """Linear in position, and along the shortest arc in rotation."""
    cosine = sum(a * b for a, b in zip(first[3:], second[3:], strict=True))
    angle = math.acos(min(abs(cosine), 1.0))
    early, late = 1 - share, share
    shift = [early * a + late * b for a, b in zip(first[:3], second[:3], strict=True)]
    if angle > 1e-6:
        early, late = (math.sin(part * angle) / math.sin(angle) for part in (early, late))
    late = math.copysign(late, cosine)
    return (*shift, *(early * a + late * b for a, b in zip(first[3:], second[3:], strict=True)))


def _is_even(stamps: list[int]) -> bool:
    gaps = [late - early for early, late in pairwise(stamps)]
    return len(stamps) == 4 and max(gaps) < _UNEVEN * min(gaps)


def _on_cubic(stamps: list[int], samples: list[_Sample], stamp_ns: int) -> _Sample:
    """Lagrange's polynomial through the samples."""
    weights = [
        math.prod((stamp_ns - other) / (own - other) for other in stamps if other != own)
        for own in stamps
    ]
    table = np.array(samples)
    # A quaternion and its negative are one turn.
    table[:, 3:] *= np.copysign(1, table[:, 3:] @ table[1, 3:])[:, None]
    sample = weights @ table
    sample[3:] /= math.hypot(*sample[3:])
    return tuple(sample.tolist())


def _matrix(sample: _Sample) -> Pose:
    tx, ty, tz, x, y, z, w = sample
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), tx],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), ty],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )
