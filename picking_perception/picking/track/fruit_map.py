"""Joins each frame's sightings to what is already known, in the way that the set-up allows.

| set-up | identity | position |
|---|---|---|
| target_frame, or camera_is_fixed | tracked | fused over frames |
| neither: the camera may move | tracked, by motion read from the fruit | this frame's own |
| stills, or tracking off | new in each frame | this frame's own |
"""

from collections.abc import Collection, Mapping

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints, Pose
from picking_perception.core.crop import Crop
from picking_perception.core.frame import NANOSECOND, Frame
from picking_perception.core.geometry import inverted, outer, traces, transformed
from picking_perception.core.reasons import RANKS, STATUSES, Reason, Status
from picking_perception.core.spheres import Spheres
from picking_perception.core.targets import Census
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings
from picking_perception.picking.sightings import PLAINLY_SEEN, Fruit, moved
from picking_perception.picking.track.jumps import BaseWatch, true_pose
from picking_perception.picking.track.mount import MountWatch
from picking_perception.picking.track.odometry import Odometry
from picking_perception.picking.track.sway import can_judge_wind, swings
from picking_perception.picking.track.tracker import (
    NO_TRACK,
    WELL_SEEN,
    Tracker,
    begin_tracks,
    repeated,
)

_UNRIPE, _DEFECTIVE, _GROUP = range(3)
"""The traits that frames vote on."""
_LAG_SHARE = 0.6
"""Of the camera's motion between colour and depth: what counts as a standard deviation."""


class FruitMap:
    """Tracks lie in the map's own frame: `target_frame` as it was before any jump in odometry."""

    def __init__(self, crop: Crop, first_id: int, mount: MountWatch) -> None:
        self.tracker = Tracker(first_id)
        self.base, self.mount = BaseWatch(), mount
        self.jump: Pose | None = None
        """`new_from_old`, if odometry jumped in the last frame."""
        self._odometry = Odometry()
        self._traits = np.array([(not k.ripe, k.defective, k.group) for k in crop.classes], float)
        self._map_from_target: Pose = np.eye(4)
        self._recent: list[tuple[int, Pose]] = []
        """The stamps and `map_from_camera` of the last two frames."""
        self._frames_since_jump = np.inf
        self._tracks = self.tracker.tracks
        self._rows: Ints = np.zeros(0, np.intp)

    def observe(
        self,
        sightings: Array,
        classes: Ints,
        frame: Frame,
        sensor: Sensor,
        pose: Pose,
        settings: PickingSettings,
        held_ids: Collection[int],
        ended: Mapping[int, Reason],
    ) -> Fruit:
        """`pose` is `target_from_camera`; sightings and the result are in the camera's frame."""
        traits = self._traits[classes]
        traits[sightings["ripe_share"] < settings.ripe_share, _UNRIPE] = 1
        anchored = bool(settings.target_frame) or settings.camera_is_fixed
        estimates, stamp_ns = sightings.copy(), frame.stamp_ns or 0
        self.base.observe(frame, pose, settings.platform_frame)
        self.jump = None
        if tracking := frame.stamp_ns is not None and settings.tracking:
            map_pose = (
                self._past_jumps(sightings, pose) if anchored else self._read_motion(sightings)
            )
            rows = self.tracker.update(
                moved(map_pose, sightings),
                traits,
                sensor,
                map_pose,
                stamp_ns,
                confirm_frames=settings.confirm_frames,
                held_ids=held_ids,
                ended_ids=ended,
            )
            tracks = self.tracker.tracks
        else:
            map_pose = pose
            tracks, rows = self._judge_alone(moved(pose, sightings), traits)
        self._tracks, self._rows = tracks, rows

        tracked = np.flatnonzero(rows >= 0)
        own = tracks[rows[tracked]]
        to_camera = inverted(map_pose)
        ids, swing = np.full(len(rows), NO_TRACK), np.zeros(len(rows))
        confirmed, keeps_moving = np.zeros((2, len(rows)), bool)
        ids[tracked], traits[tracked] = own["id"], own["traits"]
        estimates["belief"][tracked] = own["belief"]
        confirmed[tracked] = own["hits"] >= settings.confirm_frames if tracking else True
        others = Spheres(tracks["center"], tracks["diameter"] / 2).moved(to_camera)
        if tracking:
            swing[tracked], keeps_moving[tracked] = swings(own["trail"], own, stamp_ns)
            places = transformed(map_pose, sightings["center"][tracked])
            confirmed &= settings.confirm_frames == 1 or can_judge_wind(
                own["trail"], places, stamp_ns
            )
        if tracking and anchored:
            rotation = to_camera[:3, :3]
            estimates["center"][tracked] = others.centers[rows[tracked]]
            estimates["covariance"][tracked] = rotation @ own["covariance"] @ rotation.T
            estimates["diameter"][tracked] = own["diameter"]
            estimates["cut_offset"][tracked] = own["cut_offset"] @ rotation.T
            if settings.watch_calibration:
                plain = (ids >= 0) & (sightings["visible"] >= PLAINLY_SEEN)
                has_jumped = self.jump is not None
                self.mount.observe(
                    ids[plain], sightings[plain], pose, stamp_ns, self.base, has_jumped
                )
        if frame.stamp_ns is not None:
            lag = 0 if frame.lag_is_corrected else _LAG_SHARE * frame.depth_lag_ns * NANOSECOND
            velocities = self._velocities(estimates["center"], map_pose, stamp_ns)
            estimates["covariance"] += outer(velocities) * (settings.timing_error**2 + lag**2)
        # Neither a picked fruit's ghost, nor a track that was misplaced on a leaf, bars a path.
        solid = tracks["counted"] & (tracks["empty_views"] == 0)
        solid &= np.array([ended.get(i) is not Reason.PICKED for i in tracks["id"].tolist()], bool)
        solid[rows[tracked]] = True
        solid &= traces(tracks["covariance"]) < others.radii**2
        return Fruit(
            stamp_ns=frame.stamp_ns,
            ids=ids,
            estimates=estimates,
            classes=classes,
            unripe=traits[:, _UNRIPE],
            defective=traits[:, _DEFECTIVE],
            group=traits[:, _GROUP],
            confirmed=confirmed,
            swing=swing,
            keeps_moving=keeps_moving,
            others=others[solid],
            mount_error=self.mount.errors_at(estimates["center"]),
            has_jumped=self._frames_since_jump < settings.confirm_frames,
        )

    def remember(self, statuses: list[Status]) -> None:
        """Notes the statuses that the fruit of the last `observe` were given."""
        ranks = np.array([RANKS[status] for status in statuses], np.int8)
        rows, best = self._rows[self._rows >= 0], self._tracks["best_status"]
        best[rows] = np.minimum(best[rows], ranks[self._rows >= 0])

    def census(self, ended: Mapping[int, Reason]) -> Census:
        tracks = np.concatenate([self.tracker.tracks, *self.tracker.memory.tracks()])
        tracks = tracks[tracks["counted"]]
        tracks = tracks[tracks["id"].argsort()]
        ranks = np.where(tracks["best_status"] == RANKS[Status.CLAIMED], 0, tracks["best_status"])
        return Census(
            ids=tracks["id"],
            centers=transformed(inverted(self._map_from_target), tracks["center"]),
            diameters=tracks["diameter"],
            statuses=tuple(
                ended[fruit_id].status if fruit_id in ended else STATUSES[rank]
                for fruit_id, rank in zip(tracks["id"].tolist(), ranks.tolist(), strict=True)
            ),
            unlisted=self.tracker.memory.unlisted,
        )

    def _judge_alone(self, sightings: Array, traits: Floats) -> tuple[Array, Ints]:
        distinct = ~repeated(sightings)
        tracks = begin_tracks(sightings[distinct], traits[distinct], self.tracker.next_id)
        tracks["counted"] = True
        self.tracker.next_id += len(tracks)
        self.tracker.memory.finish(tracks)
        return tracks, np.where(distinct, distinct.cumsum() - 1, NO_TRACK)

    def _past_jumps(self, sightings: Array, pose: Pose) -> Pose:
        """`map_from_camera`, which goes on smoothly where `pose` jumps."""
        map_pose = self._map_from_target @ pose
        self._frames_since_jump += 1
        if not self._recent:
            return map_pose
        before, last = self._recent[0][1], self._recent[-1][1]
        best_first = sightings[traces(sightings["covariance"]).argsort()]
        seen = best_first["center"][best_first["visible"] >= WELL_SEEN]
        expected = [last, last @ inverted(before) @ last, map_pose]
        found = true_pose(seen, self.tracker.lately_seen(), map_pose, expected)
        if found is None:
            return map_pose
        self.jump = pose @ inverted(found) @ self._map_from_target
        self._map_from_target, self._frames_since_jump = found @ inverted(pose), 0
        return found

    def _read_motion(self, sightings: Array) -> Pose:
        best_first = traces(sightings["covariance"]).argsort()
        return self._odometry.locate(sightings["center"][best_first], self.tracker.tracks["center"])

    def _velocities(self, points: Floats, pose: Pose, stamp_ns: int) -> Floats:
        """How fast the camera's motion sweeps each point through its frame."""
        self._recent = [*self._recent[-1:], (stamp_ns, pose)]
        last_ns, last_pose = self._recent[0]
        if stamp_ns <= last_ns:
            return np.zeros_like(points)
        before = transformed(inverted(last_pose) @ pose, points)
        return np.asarray((before - points) / ((stamp_ns - last_ns) * NANOSECOND))
