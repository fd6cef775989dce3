"""One identity and one fused estimate for each fruit, in a frame that stands still."""

from collections.abc import Collection, Container

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints, Pose
from picking_perception.core.frame import NANOSECOND
from picking_perception.core.geometry import (
    TINY,
    dot,
    inverted,
    lengths,
    outer,
    squared_distances,
    traces,
    transformed,
)
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.track.memory import Memory, cells_near, in_cells
from picking_perception.picking.track.sway import NO_TRAIL, TRAIL, extend_trails

NO_TRACK = -1
TRACK = np.dtype(
    [
        ("id", np.int64),
        ("center", float, 3),
        ("covariance", float, (3, 3)),
        ("diameter", float),
        ("size_weight", np.float32),
        ("best_visible", np.float32),
        ("traits", np.float32, 3),  # running means of the votes for unripe, defective and group
        ("cut_offset", np.float32, 3),
        ("belief", np.float32),  # a running mean of the sightings'
        ("trail", TRAIL, NO_TRAIL.shape),
        ("seen_ns", np.int64),
        ("seen_frame", np.int64),
        ("hits", np.int32),
        ("clear_hits", np.int32),  # sightings that count towards the census
        ("empty_views", np.int8),  # frames in a row that saw through its place
        ("best_status", np.int8),
        ("counted", bool),
    ],
    align=True,
)

COUNTABLE_VISIBLE = 0.22
"""The share of a fruit that must have shown, for it to be counted."""
WELL_SEEN = 0.5
_GATE = 0.66
"""In diameters. Two fruit cannot be nearer than about 0.85."""
_DEPTH_SLACK = 0.15
"""How far along its ray a poorly seen fruit may be misplaced, on a leaf in front of it."""
_SWAY_SPEED, _SWAY = 0.02, 0.01
"""How fast, and how far at most, a fruit is expected to stray from where it was last seen."""
_DOUBLE = 0.45
"""In diameters. Two tracks that are nearer are of one fruit."""
_SIZE_MEMORY, _LEAST_RATE = 0.9, 0.15
"""For each frame: the weight that earlier diameters keep, and the least that a new vote gets."""
_GLIMPSE, _MOST_BETTER = 0.01, 3
"""A view moves the belief by its visible share over the best so far, within these limits."""
_EMPTY_VIEWS, _PAGING_PERIOD = 3, 16
_IDLE_FRAMES, _MOMENT = 60, 2
_PROBES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)]) * 0.15


def begin_tracks(sightings: Array, traits: Floats, first_id: int) -> Array:
    tracks = np.zeros(len(sightings), TRACK)
    tracks["id"] = first_id + np.arange(len(sightings))
    for name in ("center", "covariance", "diameter", "cut_offset", "belief"):
        tracks[name] = sightings[name]
    tracks["traits"], tracks["trail"] = traits, NO_TRAIL
    tracks["best_status"] = np.iinfo(np.int8).max
    return tracks


class Tracker:
    """`tracks` holds the fruit near the camera, so that a frame's work does not grow with a row."""

    def __init__(self, first_id: int) -> None:
        self.tracks = np.zeros(0, TRACK)
        self.memory = Memory()
        self.next_id = first_id
        self._frame = 0

    def update(
        self,
        sightings: Array,
        traits: Floats,
        sensor: Sensor,
        world_from_camera: Pose,
        stamp_ns: int,
        *,
        confirm_frames: int,
        held_ids: Collection[int],
        ended_ids: Container[int],
    ) -> Ints:
        """The row of `tracks` for each sighting; NO_TRACK for a second box on the same fruit."""
        self._frame += 1
        eye = world_from_camera[:3, 3]
        ahead = eye + np.outer((0.5, 1.0), world_from_camera[:3, 2])
        self._page(cells_near(np.concatenate([sightings["center"], ahead])), held_ids)
        self._drop_gone(sensor, world_from_camera, held_ids)

        rows, close = _associate(sightings, self.tracks, eye, ended_ids)
        matched, is_new = np.flatnonzero(rows >= 0), rows < 0
        self._fuse(rows[matched], sightings[matched], traits[matched], close[matched], stamp_ns)
        if len(matched) < len(rows):
            self._begin(rows, sightings, traits)

        tracks, seen = self.tracks, rows[rows >= 0]
        visible = sightings["visible"][rows >= 0]
        tracks["hits"][seen] += 1
        tracks["clear_hits"][seen] += visible >= COUNTABLE_VISIBLE
        tracks["counted"][seen] |= tracks["clear_hits"][seen] >= confirm_frames
        tracks["best_visible"][seen] = np.maximum(tracks["best_visible"][seen], visible)
        tracks["seen_ns"][seen], tracks["seen_frame"][seen] = stamp_ns, self._frame
        plain = np.flatnonzero((rows >= 0) & (close | is_new) & (sightings["visible"] >= WELL_SEEN))
        extend_trails(tracks["trail"], rows[plain], sightings[plain], stamp_ns)
        return rows

    def lately_seen(self) -> Floats:
        """The centres of the fruit that have been seen well, and were in view a moment ago."""
        tracks = self.tracks
        is_recent = tracks["seen_frame"] > tracks["seen_frame"].max(initial=0) - _MOMENT
        return np.asarray(tracks["center"][is_recent & (tracks["best_visible"] >= WELL_SEEN)])

    def _page(self, cells: set[int], held_ids: Collection[int]) -> None:
        """Wakes the tracks in `cells`, and now and then puts idle ones elsewhere to sleep."""
        if woken := self.memory.wake(cells):
            self.tracks = np.concatenate([self.tracks, *woken])
        if self._frame % _PAGING_PERIOD:
            return
        tracks = self.tracks
        idle = (tracks["seen_frame"] < self._frame - _IDLE_FRAMES) & ~_held(tracks, held_ids)
        forgotten = idle & (tracks["clear_hits"] == 0)
        asleep = idle & ~forgotten & ~in_cells(tracks["center"], cells)
        self.memory.store(tracks[asleep])
        self.tracks = tracks[~(asleep | forgotten)]

    def _drop_gone(
        self, sensor: Sensor, world_from_camera: Pose, held_ids: Collection[int]
    ) -> None:
        """Drops tracks whose place the camera sees through, and the lesser of two in one place."""
        tracks = self.tracks
        centers = transformed(inverted(world_from_camera), tracks["center"])
        rows = np.flatnonzero(centers[:, 2] > tracks["diameter"])
        centers, diameters = centers[rows], tracks["diameter"][rows]
        sizes = diameters / centers[:, 2] * sensor.camera.fx
        pixels = sensor.pixels(centers).T[..., None] + _PROBES.T[:, None] * sizes[:, None]
        depths = sensor.read(pixels).depths
        sigma = np.minimum(np.sqrt(traces(tracks["covariance"])[rows]), diameters / 4)
        beyond = (depths > (centers[:, 2] + diameters / 4 + 2 * sigma)[:, None]).sum(axis=1)
        measured = (depths > 0).sum(axis=1)
        empty = (beyond >= 3) & (beyond == measured)
        views = tracks["empty_views"][rows]
        # A held track outlives the limit, and hiding its place must not bring it back.
        tracks["empty_views"][rows] = np.where(views >= _EMPTY_VIEWS, views, (views + 1) * empty)
        gone = tracks["empty_views"] >= _EMPTY_VIEWS
        # One that was never seen well was more likely misplaced than there at all.
        finished = gone & tracks["counted"] & (tracks["best_visible"] >= WELL_SEEN)

        fresh = np.flatnonzero(tracks["seen_frame"] == self._frame - 1)
        gaps = squared_distances(tracks["center"][fresh], tracks["center"])
        newer, other = np.nonzero(gaps < (_DOUBLE * tracks["diameter"][fresh, None]) ** 2)
        newer = fresh[newer]
        lead = tracks["hits"][newer] - tracks["hits"][other]
        gone[other[lead > 0]] = gone[newer[lead < 0]] = True
        gone &= ~_held(tracks, held_ids)
        if gone.any():
            self.memory.finish(tracks[gone & finished])
            self.tracks = tracks[~gone]

    def has_vanished(self, fruit_id: int | None) -> bool:
        views = self.tracks["empty_views"][self.tracks["id"] == fruit_id]
        return bool((views >= _EMPTY_VIEWS).any())

    def _fuse(
        self, rows: Ints, sightings: Array, traits: Floats, close: Bools, stamp_ns: int
    ) -> None:
        """Covariance intersection: errors repeat from frame to frame, so none is taken as new.

        The result is as certain as the better of the two estimates, and never more so.
        """
        tracks = self.tracks
        elapsed = (stamp_ns - tracks["seen_ns"][rows]) * NANOSECOND
        drift = np.minimum(_SWAY_SPEED * elapsed, _SWAY) ** 2
        old = tracks["covariance"][rows] + drift[:, None, None] * np.eye(3)
        new = sightings["covariance"]
        innovation = sightings["center"] - tracks["center"][rows]
        old_variance, new_variance = traces(old), traces(new)
        share = old_variance**2 / (old_variance**2 + new_variance**2)
        # Two estimates that are far apart cannot both be right; the better seen one is kept.
        better = sightings["visible"] > np.minimum(tracks["best_visible"][rows], WELL_SEEN)
        share = np.where(close, share, better)[:, None, None]
        gain = old @ np.linalg.inv(share * old + (1 - share) * new)
        step = (share * gain @ innovation[..., None])[..., 0]
        fused = gain @ new
        tracks["center"][rows] += step
        cuts = tracks["cut_offset"][rows]
        tracks["cut_offset"][rows] = cuts + share[:, 0] * (sightings["cut_offset"] - cuts)
        # What is left of the innovation may be sway that the estimate lags behind.
        lag = share * outer(innovation - step)
        tracks["covariance"][rows] = (fused + fused.transpose(0, 2, 1)) / 2 + lag

        weights = 1 / new_variance * (close | better)
        total = _SIZE_MEMORY * tracks["size_weight"][rows] + weights + TINY
        tracks["diameter"][rows] += (
            weights / total * (sightings["diameter"] - tracks["diameter"][rows])
        )
        tracks["size_weight"][rows] = total
        rate = np.maximum(1 / (tracks["hits"][rows] + 1), _LEAST_RATE)[:, None]
        tracks["traits"][rows] += rate * (traits - tracks["traits"][rows])
        # A poor view of a fruit says little of what it is.
        rate = rate[:, 0] * np.minimum(
            sightings["visible"] / tracks["best_visible"][rows].clip(_GLIMPSE), _MOST_BETTER
        )
        tracks["belief"][rows] += rate.clip(0, 1) * (sightings["belief"] - tracks["belief"][rows])
        tracks["empty_views"][rows[close | better]] = 0

    def _begin(self, rows: Ints, sightings: Array, traits: Floats) -> None:
        """Starts a track for each unmatched sighting that is not on a fruit already seen."""
        fresh = np.flatnonzero((rows < 0) & ~repeated(sightings, rows >= 0))
        begun = begin_tracks(sightings[fresh], traits[fresh], self.next_id)
        begun["size_weight"] = 1 / traces(begun["covariance"])
        rows[fresh] = len(self.tracks) + np.arange(len(fresh))
        self.next_id += len(fresh)
        self.tracks = np.concatenate([self.tracks, begun])


def _held(tracks: Array, held_ids: Collection[int]) -> Bools:
    return np.asarray((tracks["id"][:, None] == np.array([*held_ids])).any(axis=1))


def repeated(sightings: Array, favoured: Bools | bool = False) -> Bools:
    """Which sightings lie in the same place as a favoured or a more certain one."""
    is_other = np.broadcast_to(np.logical_not(favoured), len(sightings))
    rank = np.lexsort((traces(sightings["covariance"]), is_other)).argsort()
    gaps = squared_distances(sightings["center"], sightings["center"])
    overlap = gaps < (0.5 * sightings["diameter"]) ** 2
    return np.asarray((overlap & (rank < rank[:, None])).any(axis=1))


def _associate(
    sightings: Array, tracks: Array, eye: Floats, ended_ids: Container[int]
) -> tuple[Ints, Bools]:
    """Each sighting's track, nearest pairs first, and whether the two agree in depth as well."""
    gaps = squared_distances(sightings["center"], tracks["center"])
    first, second = np.nonzero(gaps < (_DEPTH_SLACK + sightings["diameter"][:, None]) ** 2)
    rays = sightings["center"][first] - eye
    offsets = tracks["center"][second] - sightings["center"][first]
    along = dot(offsets, rays) / lengths(rays)
    across = gaps[first, second] - along**2
    gates = (_GATE * np.maximum(sightings["diameter"][first], tracks["diameter"][second])) ** 2
    strict = gaps[first, second] / gates
    poor = np.minimum(sightings["visible"][first], tracks["best_visible"][second]) < WELL_SEEN
    loose = 1 + np.where(poor, across / gates + (along / _DEPTH_SLACK) ** 2, np.inf)
    costs = np.where(strict < 1, strict, loose)
    allowed = np.flatnonzero(costs < 2)
    allowed = allowed[costs[allowed].argsort(kind="stable")]

    rows, close, taken = [NO_TRACK] * len(sightings), [False] * len(sightings), set()
    pairs = (first, second, costs < 1, tracks["id"][second])
    for sighting, track, near, fruit_id in zip(*(c[allowed].tolist() for c in pairs), strict=True):
        # A fruit that was behind a picked one must not inherit its fate.
        if rows[sighting] < 0 and track not in taken and (near or fruit_id not in ended_ids):
            rows[sighting], close[sighting] = track, near
            taken.add(track)
    return np.array(rows, dtype=np.intp), np.array(close, dtype=bool)
