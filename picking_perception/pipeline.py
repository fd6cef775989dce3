"""The stages joined: a frame and its detections in, ranked pick targets out."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints, Pose
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame
from picking_perception.core.geometry import inverted, orientations, transformed, unit
from picking_perception.core.reasons import RANKS, Reason, status_of
from picking_perception.core.spheres import Spheres
from picking_perception.core.targets import Census, Targets
from picking_perception.detection.grading import graded
from picking_perception.picking.advice import advice, mount_advice
from picking_perception.picking.choose.chooser import Choice, Chooser, best_of
from picking_perception.picking.handover.claims import Claim, ClaimError, Claims
from picking_perception.picking.handover.guard import Observation
from picking_perception.picking.locate.locator import locate
from picking_perception.picking.obstacles import find_obstacles
from picking_perception.picking.people import find_people
from picking_perception.picking.robot import ImageMask, outside
from picking_perception.picking.sampling import Sensor, pose_of
from picking_perception.picking.settings import PickingSettings
from picking_perception.picking.sightings import SIGHTING, Fruit, moved
from picking_perception.picking.track.fruit_map import FruitMap
from picking_perception.picking.track.mount import MountWatch
from picking_perception.picking.track.tracker import NO_TRACK
from picking_perception.trust import BLACK, NO_DEPTH, Trust, size_fault

MOST_DETECTIONS = 2000
_WORLD_UP, _IMAGE_UP = np.array([0.0, 0.0, 1.0]), np.array([0.0, -1.0, 0.0])


class Pipeline:
    """Turns frames into targets, and hands them to arms. Use it from one thread at a time.

    An `arm` is one of the names in the setting `arms`, or "" if there are none.
    """

    def __init__(self, settings: PickingSettings, crop: Crop) -> None:
        self.timings: dict[str, float] = {}
        """Seconds that each stage took on the last frame."""
        self.warnings: tuple[str, ...] = ()
        """What should be mended, though the last frame could be used."""
        self.offers: dict[str, Targets] = {}
        """The last frame's fruit, as each arm can pick them."""
        self.claims = Claims(settings, crop)
        self._settings, self._crop = settings, crop
        self._mask = ImageMask(settings.image_mask) if settings.image_mask else None
        self._trust = Trust()
        self._lap_start = 0.0
        self.on_time_jump: Callable[[Frame], None] | None = None
        """Told of the first frame after a jump, before all fruit are forgotten."""
        self._sensor: Sensor | None = None
        self._epoch = 0
        self._mount = MountWatch()
        self._start(first_id=0)

    @property
    def landmarks(self) -> int:
        """How many recent fruit the camera's mount has been checked against, as it moved."""
        parallax = self._mount.parallax
        return len(parallax.pairs) if parallax.has_evidence else 0

    def reset(self, now_ns: int | None = None) -> None:
        """Forgets all fruit and any claim. Ids are never used again.

        With `now_ns`, the paths that arms are in stay booked for `withdraw_time` from then.
        """
        self.claims.reset(now_ns)
        self._mount.forget_fruit()
        self._start(self._fruit_map.tracker.next_id)

    def reconfigure(self, settings: PickingSettings) -> None:
        """Takes all of the new settings, or raises and takes none."""
        old = self._settings
        if settings.image_mask != old.image_mask:
            self._mask = ImageMask(settings.image_mask) if settings.image_mask else None
        self._settings = settings
        self.claims.reconfigure(settings)
        self._look_afresh()
        if settings.watch_calibration != old.watch_calibration:
            self._mount.clear()
        anchors = ("target_frame", "camera_is_fixed", "tracking", "arms")
        if any(getattr(settings, name) != getattr(old, name) for name in anchors):
            self.reset()

    def process(self, frame: Frame, detections: Detections) -> Targets:
        """Every fruit in the frame, best first.

        With several arms, each fruit is given as it is for the arm that can pick it best.
        A frame that is not trusted gives targets with a `fault`, and changes nothing.
        """
        self.timings, self.warnings, self._lap_start = {}, (), time.perf_counter()
        if frame.epoch != self._epoch:
            self._after_time_jump(frame)
        self._check(frame, detections)
        detections = graded(detections, self._crop)
        settings = self._settings
        anchor = settings.target_frame or settings.platform_frame
        verdict = self._trust.judge(frame, anchor, is_cropped=settings.image_is_cropped)
        self.warnings = verdict.warnings

        mask = None
        if self._mask:
            mask = self._mask.fitted(*frame.color.shape[1::-1])
            detections = outside(mask, detections)
        if frame.depth is None or frame.camera is None:
            return self._unjudged(frame, _Rows(detections), np.eye(4), verdict.fault)
        sensor = Sensor.of(frame, detections.scene, settings.keep_out_regions, mask)
        return self._process_in_3d(frame, sensor, detections, verdict.fault)

    def census(self) -> Census:
        """The distinct fruit since the start or the last reset."""
        return self._fruit_map.census(self.claims.ended)

    def claim(self, now_ns: int, arm: str = "", fruit_id: int | None = None) -> Claim:
        """Holds the best target, or the named one, or raises a ClaimError that says why not.

        Where there are peers, call `ask`, and `claims.grant` once they have heard of it.
        """
        self.ask(now_ns, arm, fruit_id)
        if not (claim := self.claims.grant(arm, now_ns)):
            raise ClaimError("the other nodes have not agreed to the claim")
        return claim

    def check_arm(self, arm: str) -> None:
        if arm not in self._choosers:
            raise ClaimError(f"there is no arm {arm!r}: arms is {list(self._settings.arms)}")

    def ask(self, now_ns: int, arm: str = "", fruit_id: int | None = None) -> None:
        self.check_arm(arm)
        targets = self.offers.get(arm)
        if targets is not None and targets.fault:
            raise ClaimError(f"no target is on offer: {targets.fault}")
        latest = (targets, self._sensor) if targets is not None and self._sensor else None
        self.claims.ask(arm, latest, now_ns, fruit_id)

    def live_claim(self, now_ns: int, arm: str = "") -> Claim | None:
        """It outlasts blindness, as an arm often hides the camera, but not a camera that lies."""
        self.check_arm(arm)
        claim, targets = self.claims.live(arm, now_ns), self.offers.get(arm)
        if claim and targets is not None and targets.fault not in (None, BLACK, NO_DEPTH):
            return replace(claim, obstacle=Reason.UNTRUSTED)
        return claim

    def report(self, success: bool, now_ns: int, arm: str = "") -> None:
        self.claims.report(arm, success, now_ns)
        self._mount.was_shifted &= not success
        self._look_afresh()

    def release(self, now_ns: int, arm: str = "") -> None:
        self.claims.release(arm, now_ns)

    def obstacles(self) -> Callable[[], tuple[Floats, Floats]] | None:
        """For a trusted frame: what finds its obstacles, for the camera and in `target_frame`.

        That is slow, and may be called from another thread.
        """
        if not (sensor := self._sensor):
            return None
        pose = self._pose_of(sensor)
        claimed = Spheres.joined(held.spheres for held in self.claims.held).moved(inverted(pose))
        return lambda: (points := find_obstacles(sensor, claimed), transformed(pose, points))

    def _start(self, first_id: int) -> None:
        self._fruit_map = FruitMap(self._crop, first_id, self._mount)
        self._choosers = {arm: Chooser(self._crop) for arm in self._settings.by_arm}
        self.offers, self._sensor, self._trusted_ns = {}, None, 0

    def _after_time_jump(self, frame: Frame) -> None:
        if self.on_time_jump:
            self.on_time_jump(frame)
        self._epoch = frame.epoch
        self.reset(frame.stamp_ns)

    def _look_afresh(self) -> None:
        for chooser in self._choosers.values():
            chooser.look_afresh()

    def _pose_of(self, sensor: Sensor) -> Pose:
        """`target_from_camera`."""
        name = self._settings.target_frame
        return pose_of(name, sensor.poses) if name else np.eye(4)

    @property
    def _up(self) -> Floats:
        """In the frame of the outputs. A camera's own frame knows only the top of the image."""
        return _WORLD_UP if self._settings.target_frame else _IMAGE_UP

    def _lap(self, stage: str) -> None:
        now = time.perf_counter()
        self.timings[stage], self._lap_start = now - self._lap_start, now

    def _check(self, frame: Frame, detections: Detections) -> None:
        if len(detections) > MOST_DETECTIONS:
            raise InputError(
                f"a frame has {len(detections)} detections, and the limit is {MOST_DETECTIONS}: "
                "raise min_score"
            )
        known = len(self._crop.classes)
        if ((detections.classes < 0) | (detections.classes >= known)).any():
            raise InputError(f"a detection's class is not one of the model's {known}")
        if frame.depth is not None and frame.camera is not None:
            sizes = {
                "colour": frame.color.shape[1::-1],
                "the calibration": (frame.camera.width, frame.camera.height),
            }
            if len(set(sizes.values())) > 1:
                found = ", ".join(f"{name} is {w}x{h}" for name, (w, h) in sizes.items())
                raise InputError(f"sizes must agree, but {found}")

    def _process_in_3d(
        self, frame: Frame, sensor: Sensor, detections: Detections, fault: str | None
    ) -> Targets:
        settings, crop, pose = self._settings, self._crop, self._pose_of(sensor)
        sightings = locate(sensor, detections, crop, self._up @ pose[:3, :3], settings.ripe_hue)
        if settings.keep_out:
            kept = ~sensor.is_robot(sightings["center"])
            detections, sightings = detections[kept], sightings[kept]
        rows = _Rows(detections, sightings)
        is_single = ~np.array([kind.group for kind in crop.classes])[detections.classes]
        sizes = sightings["diameter"][rows.located]
        fault = fault or size_fault(sizes[is_single[rows.located]], crop)
        self._lap("locate")
        if fault:
            return self._unjudged(frame, rows, pose, fault)
        return self._track_and_choose(frame, sensor, rows, pose)

    def _track_and_choose(self, frame: Frame, sensor: Sensor, rows: "_Rows", pose: Pose) -> Targets:
        if frame.stamp_ns is not None:
            if frame.stamp_ns < self._trusted_ns:
                self._after_time_jump(frame)
            self._trusted_ns = frame.stamp_ns
            self.claims.advance(frame.stamp_ns)
        settings, claims, fruit_map = self._settings, self.claims, self._fruit_map
        sightings, classes = rows.estimates[rows.located], rows.detections.classes[rows.located]
        fruit = fruit_map.observe(
            sightings,
            classes,
            frame,
            sensor,
            pose,
            settings,
            claims.held_ids.values(),
            claims.ended,
        )
        if fruit_map.jump is not None:
            claims.shift(fruit_map.jump)
        self.warnings += mount_advice(settings, self._mount, claims.recent_reports)
        self._lap("track")

        rows.ids[rows.located], rows.estimates[rows.located] = fruit.ids, fruit.estimates
        people = find_people(sensor, settings, rows.detections)
        choices = {arm: self._choose(arm, fruit, sensor, people, pose) for arm in self._choosers}
        offers = {a: self._targets(frame, rows.judged(c), pose, None) for a, c in choices.items()}
        best = best_of(list(choices.values()))
        fruit_map.remember(list(map(status_of, best.reasons)))
        for arm, held_id in claims.held_ids.items():
            held, choice, targets = fruit.ids == held_id, choices[arm], offers[arm]
            view = Observation(
                sensor=sensor,
                target_from_camera=pose,
                targets=targets,
                seen=targets[targets.ids == held_id] if choice.precise[held].any() else None,
                sighting=sightings[held],
                others=fruit.others,
                people=people,
                up=self._up @ pose[:3, :3],
                mount_error=self._mount.error,
                is_swaying=bool(choice.swaying[held].any()),
                has_vanished=fruit_map.tracker.has_vanished(held_id),
                has_jumped=fruit.has_jumped,
                is_jolted=fruit_map.base.is_jolted,
            )
            claims.check(arm, view)
        self.offers, self._sensor = offers, sensor
        targets = (
            offers[""] if "" in offers else self._targets(frame, rows.judged(best), pose, None)
        )
        self._lap("choose")
        return targets

    def _choose(self, arm: str, fruit: Fruit, sensor: Sensor, people: Floats, pose: Pose) -> Choice:
        settings, now_ns = self._settings.by_arm[arm], self._trusted_ns
        centers, diameters = (
            transformed(pose, fruit.estimates["center"]),
            fruit.estimates["diameter"],
        )
        histories = self.claims.histories(arm, fruit.ids, centers, diameters, now_ns)
        up = self._up @ pose[:3, :3]
        choice = self._choosers[arm].choose(fruit, sensor, people, settings, histories, up)
        spheres, approaches = Spheres(centers, diameters / 2), choice.approaches @ pose[:3, :3].T
        for row in self.claims.crossed(arm, spheres, approaches, now_ns).nonzero()[0].tolist():
            choice.reasons[row] = choice.reasons[row] or Reason.OTHER_ARM
        said = advice(settings, self._crop, choice.reasons, self._mount.error)
        self.warnings += tuple(text for text in said if text not in self.warnings)
        return choice

    def _unjudged(self, frame: Frame, rows: "_Rows", pose: Pose, fault: str | None) -> Targets:
        targets = self._targets(frame, rows, pose, fault)
        self.offers, self._sensor = dict.fromkeys(self._choosers, targets), None
        return targets

    def _targets(self, frame: Frame, rows: "_Rows", pose: Pose, fault: str | None) -> Targets:
        ranks = np.array([RANKS[status_of(reason)] for reason in rows.reasons])
        order = np.lexsort((rows.costs, ranks))
        detections, estimates = rows.detections[order], moved(pose, rows.estimates[order])
        centers, diameters = estimates["center"].copy(), estimates["diameter"].copy()
        approaches = rows.approaches[order] @ pose[:3, :3].T
        labels, has_stalk = self._crop.labels, self._crop.shape == "cluster"
        return Targets(
            stamp_ns=frame.stamp_ns,
            frame_id=self._settings.target_frame or frame.frame_id,
            fault=fault,
            in_3d=frame.depth is not None,
            detections=detections,
            labels=tuple(labels[index] for index in detections.classes.tolist()),
            ids=rows.ids[order],
            reasons=tuple(rows.reasons[row] for row in order.tolist()),
            centers=centers,
            surfaces=centers - approaches * diameters[:, None] / 2,
            diameters=diameters,
            covariances=estimates["covariance"].copy(),
            approaches=approaches,
            orientations=orientations(approaches, self._up),
            visible=estimates["visible"].copy(),
            cut_points=centers + estimates["cut_offset"] if has_stalk else None,
        )


class _Rows:
    """A row for each detection, in the camera's frame. None is believed until it is judged."""

    def __init__(self, detections: Detections, sightings: Array | None = None) -> None:
        count = len(detections)
        self.detections = detections
        self.estimates: Array = np.full(count, np.nan, SIGHTING) if sightings is None else sightings
        has_depth = np.isfinite(self.estimates["diameter"])
        self.located: Ints = np.flatnonzero(has_depth)
        self.ids: Ints = np.full(count, NO_TRACK)
        self.reasons: list[Reason | None] = [
            Reason.UNTRUSTED if has else Reason.NO_DEPTH for has in has_depth.tolist()
        ]
        self.costs: Floats = -detections.scores.astype(float)
        self.approaches: Floats = unit(self.estimates["center"])

    def judged(self, choice: Choice) -> "_Rows":
        """These rows, with one arm's verdicts in place of any earlier ones."""
        located = self.located
        self.estimates["covariance"][located] = choice.covariances
        self.costs[located], self.approaches[located] = choice.costs, choice.approaches
        for row, reason in zip(located.tolist(), choice.reasons, strict=True):
            self.reasons[row] = reason
        return self
