"""Joins each frame's sightings to what is already known, in the way that the set-up allows.

| set-up | identity | position |
|---|---|---|
| target_frame, or camera_is_fixed | tracked | fused over frames |
| neither: the camera may move | tracked, by motion read from the fruit | this frame's own |
| stills, or tracking off | new in each frame | this frame's own |
"""

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints, Pose
from picking_perception.core.crop import Crop
from picking_perception.core.geometry import inverted, outer, traces, transformed
from picking_perception.core.targets import Census, Status
from picking_perception.picking.choose.chooser import BEST_FIRST, CODES, Fruit
from picking_perception.picking.claims import Claims
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings
from picking_perception.picking.sightings import moved
from picking_perception.picking.track.odometry import Odometry
from picking_perception.picking.track.tracker import NO_TRACK, Tracker, begin_tracks, repeated


class FruitMap:
    def __init__(self, crop: Crop, first_id: int) -> None:
        self.tracker = Tracker(first_id)
        self._odometry = Odometry()
        self._traits = np.array([(not k.ripe, k.defective, k.group) for k in crop.classes], float)
        self._last: tuple[int, Pose] | None = None
        self._tracks = self.tracker.tracks
        self._rows: Ints = np.zeros(0, np.intp)

    def observe(
        self,
        sightings: Array,
        classes: Ints,
        sensor: Sensor,
        pose: Pose,
        stamp_ns: int | None,
        settings: PickingSettings,
        claims: Claims,
    ) -> Fruit:
        """`pose` is `target_from_camera`; sightings and the result are in the camera's frame."""
        traits = self._traits[classes]
        traits[sightings["ripe_share"] < settings.ripe_share, 0] = 1
        anchored = bool(settings.target_frame) or settings.camera_is_fixed
        estimates = sightings.copy()
        if tracking := stamp_ns is not None and settings.tracking:
            map_pose = pose if anchored else self._read_motion(sightings)
            rows = self.tracker.update(
                moved(map_pose, sightings),
                traits,
                sensor,
                map_pose,
                stamp_ns or 0,
                confirm_frames=settings.confirm_frames,
                held_id=claims.held_id,
                ended_ids=claims.ended,
            )
            tracks = self.tracker.tracks
        else:
            map_pose = pose
            tracks, rows = self._judge_alone(moved(pose, sightings), traits)
        self._tracks, self._rows = tracks, rows

        tracked = np.flatnonzero(rows >= 0)
        own = tracks[rows[tracked]]
        to_camera = inverted(map_pose)
        ids, confirmed = np.full(len(rows), NO_TRACK), np.zeros(len(rows), bool)
        ids[tracked], traits[tracked] = own["id"], own["traits"]
        confirmed[tracked] = own["hits"] >= settings.confirm_frames if tracking else True
        others = np.column_stack([transformed(to_camera, tracks["center"]), tracks["diameter"] / 2])
        if tracking and anchored:
            rotation = to_camera[:3, :3]
            estimates["center"][tracked] = others[rows[tracked], :3]
            estimates["covariance"][tracked] = rotation @ own["covariance"] @ rotation.T
            estimates["diameter"][tracked] = own["diameter"]
            estimates["cut_offset"][tracked] = own["cut_offset"] @ rotation.T
        if settings.target_frame:
            lag = self._velocities(estimates["center"], pose, stamp_ns) * settings.timing_error
            estimates["covariance"] += outer(lag) + settings.hand_eye_error**2 * np.eye(3)
        # Neither a picked fruit's ghost, nor a track that was misplaced on a leaf, bars a path.
        solid = tracks["counted"] & (tracks["empty_views"] == 0)
        solid &= np.array(
            [claims.ended.get(i) is not Status.PICKED for i in tracks["id"].tolist()], bool
        )
        solid[rows[tracked]] = True
        solid &= traces(tracks["covariance"]) < others[:, 3] ** 2
        return Fruit(ids, estimates, classes, traits, confirmed, others[solid])

    def remember(self, codes: Ints) -> None:
        """Notes the statuses that the fruit of the last `observe` were given."""
        rows, codes = self._rows[self._rows >= 0], codes[self._rows >= 0]
        best = self._tracks["best_status"]
        best[rows] = np.minimum(best[rows], codes)

    def census(self, ended: dict[int, Status]) -> Census:
        tracks = np.concatenate([self.tracker.tracks, *self.tracker.memory.tracks()])
        tracks = tracks[tracks["counted"]]
        tracks = tracks[tracks["id"].argsort()]
        codes = np.where(tracks["best_status"] == CODES[Status.CLAIMED], 0, tracks["best_status"])
        return Census(
            ids=tracks["id"],
            centers=tracks["center"],
            diameters=tracks["diameter"],
            statuses=tuple(
                ended.get(fruit_id, BEST_FIRST[code])
                for fruit_id, code in zip(tracks["id"].tolist(), codes.tolist(), strict=True)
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

    def _read_motion(self, sightings: Array) -> Pose:
        best_first = traces(sightings["covariance"]).argsort()
        return self._odometry.locate(sightings["center"][best_first], self.tracker.tracks["center"])

    def _velocities(self, points: Floats, pose: Pose, stamp_ns: int | None) -> Floats:
        """How fast the camera's motion sweeps each point through its frame."""
        last, self._last = self._last, None if stamp_ns is None else (stamp_ns, pose)
        if last is None or stamp_ns is None or stamp_ns <= last[0]:
            return np.zeros_like(points)
        before = transformed(inverted(last[1]) @ pose, points)
        return np.asarray((before - points) / ((stamp_ns - last[0]) * 1e-9))
