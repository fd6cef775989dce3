"""The tree of coordinate frames over time, with tf2's results and no need of ROS."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import TypeAlias

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Pose
from picking_perception.core.errors import TransformError
from picking_perception.sources.decoding import Message, frame_of, stamp_of

HISTORY_NS = 10_000_000_000
REWIND_NS = 200_000_000
"""A stamp further than this behind its predecessor means that time went back."""
_MAX_SAMPLES = 20_000
_OUTAGE_NS = 250_000_000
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

    def insert(self, stamp_ns: int, sample: _Sample) -> None:
        place = bisect_left(self.stamps, stamp_ns)
        if place < len(self.stamps) and self.stamps[place] == stamp_ns:
            return
        self.stamps.insert(place, stamp_ns)
        self.samples.insert(place, sample)
        # One sample from before the history stays, so that slow publishers can be interpolated.
        expired = bisect_left(self.stamps, self.stamps[-1] - HISTORY_NS) - 1
        expired = max(expired, len(self.stamps) - _MAX_SAMPLES, 0)
        del self.stamps[:expired], self.samples[:expired]

    def at(self, stamp_ns: int) -> Pose:
        if self.static:
            return _matrix(self.samples[0])
        name = f"the transform from {self.parent} to {self.child}"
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
        return _matrix(_between(first, second, (stamp_ns - self.stamps[after - 1]) / gap_ns))

    def _is_outage(self, gap_ns: int) -> bool:
        """Whether the gap is long, and unlike this publisher's usual pace."""
        return gap_ns > _OUTAGE_NS and bool(gap_ns > 3 * np.quantile(np.diff(self.stamps), 0.25))


class TransformBuffer:
    """Interpolates as tf2 does, but never across an outage, and never takes the latest instead."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def add(self, message: Message, *, static: bool) -> None:
        """Takes in a TransformStamped. Like tf2, it passes over one that is no rigid transform."""
        parent, child = frame_of(message), message.child_frame_id.lstrip("/")
        shift, turn = message.transform.translation, message.transform.rotation
        norm = math.hypot(turn.x, turn.y, turn.z, turn.w)
        is_rigid = abs(norm - 1) < 0.01 and math.isfinite(shift.x + shift.y + shift.z)
        if not (is_rigid and parent and child and parent != child):
            return
        stamp_ns = stamp_of(message)
        link = self._links.get(child)
        if (
            link is None
            or static
            or link.static
            or link.parent != parent
            or stamp_ns < link.stamps[-1] - REWIND_NS
        ):
            link = self._links[child] = _Link(parent, child, static)
        quaternion = (turn.x / norm, turn.y / norm, turn.z / norm, turn.w / norm)
        link.insert(stamp_ns, (shift.x, shift.y, shift.z, *quaternion))

    def rewind(self, stamp_ns: int) -> None:
        """Time went back to the stamp: forgets the moving frames last heard of before it did."""
        self._links = {
            child: link
            for child, link in self._links.items()
            if link.static or link.stamps[-1] <= stamp_ns + REWIND_NS
        }

    def lookup(self, target: str, source: str, stamp_ns: int) -> Pose:
        """`target_from_source` at the stamp."""
        target, source = target.lstrip("/"), source.lstrip("/")
        above_target, above_source = self._ancestry(target), self._ancestry(source)
        shared = next((name for name in above_source if name in above_target), None)
        if shared is None:
            known = sorted({*self._links, *(link.parent for link in self._links.values())})
            cure = (
                f"the frames that exist are {', '.join(known[:40])}"
                if known
                else "nothing has come on /tf or /tf_static"
            )
            raise TransformPendingError(f"no transform joins {target!r} and {source!r}: {cure}")
        shared_from_target = self._chain(above_target[: above_target.index(shared)], stamp_ns)
        shared_from_source = self._chain(above_source[: above_source.index(shared)], stamp_ns)
        return np.linalg.solve(shared_from_target, shared_from_source)

    def _ancestry(self, name: str) -> list[str]:
        names = [name]
        while (link := self._links.get(names[-1])) and link.parent not in names:
            names.append(link.parent)
        return names

    def _chain(self, children: list[str], stamp_ns: int) -> Pose:
        pose: Pose = np.eye(4)
        for child in children:
            pose = self._links[child].at(stamp_ns) @ pose
        return pose


def quaternion_of(rotation: Floats) -> tuple[float, ...]:
    """A 3 x 3 rotation as (x, y, z, w)."""
    axis = cv2.Rodrigues(rotation)[0].ravel()
    angle = math.hypot(*axis)
    return (*(axis * np.sinc(angle / math.tau) / 2).tolist(), math.cos(angle / 2))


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
