"""The stages joined: a frame in, ranked pick targets out."""

import time
from collections.abc import Callable

import numpy as np

from picking_perception.core.arrays import Array, Floats, Image, Ints, Pose
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame
from picking_perception.core.geometry import orientations, transformed
from picking_perception.core.targets import Census, Status, Targets
from picking_perception.detection.grading import graded
from picking_perception.picking.choose.chooser import BEST_FIRST, CODES, Chooser
from picking_perception.picking.claims import Claims
from picking_perception.picking.locate.locator import locate
from picking_perception.picking.robot import ImageMask, inside, pose_of
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings
from picking_perception.picking.sightings import SIGHTING, moved
from picking_perception.picking.track.fruit_map import FruitMap
from picking_perception.picking.track.tracker import NO_TRACK

MOST_DETECTIONS = 2000
_WORLD_UP, _IMAGE_UP = np.array([0.0, 0.0, 1.0]), np.array([0.0, -1.0, 0.0])


class Pipeline:
    """Turns frames into targets, and hands them to an arm. Use it from one thread at a time."""

    def __init__(
        self, settings: PickingSettings, crop: Crop, detect: Callable[[Image], Detections] | None
    ) -> None:
        self.timings: dict[str, float] = {}
        """Seconds that each stage took on the last frame."""
        self.warnings: tuple[str, ...] = ()
        """What was suspect about the last frame."""
        self._settings, self._crop, self._detect = settings, crop, detect
        self._mask = ImageMask(settings.image_mask) if settings.image_mask else None
        self._lap_start = 0.0
        self._latest: Targets | None = None
        self._start(first_id=0)

    def reset(self) -> None:
        """Forgets all fruit and any claim. Ids are never used again."""
        self._start(self._fruit_map.tracker.next_id)

    def reconfigure(self, settings: PickingSettings) -> None:
        """Takes all of the new settings, or raises and takes none."""
        old = self._settings
        if settings.image_mask != old.image_mask:
            self._mask = ImageMask(settings.image_mask) if settings.image_mask else None
        self._settings = self._claims.settings = settings
        anchors = ("target_frame", "camera_is_fixed", "tracking")
        if any(getattr(settings, name) != getattr(old, name) for name in anchors):
            self.reset()

    def process(self, frame: Frame, detections: Detections | None = None) -> Targets:
        """Every fruit in the frame, best first. Given `detections` replace the detector's."""
        self.timings, self.warnings, self._lap_start = {}, (), time.perf_counter()
        if detections is None:
            if self._detect is None:
                raise InputError("there is no detector, so each frame needs its detections")
            detections = self._detect(frame.color)
            self._lap("detect")
        self._check(frame, detections)
        detections = graded(detections, self._crop)
        if frame.stamp_ns is not None:
            if self._latest and frame.stamp_ns < (self._latest.stamp_ns or 0):
                self.reset()
            self._claims.advance(frame.stamp_ns)

        height, width = frame.color.shape[:2]
        mask = self._mask.fitted(width, height) if self._mask else None
        if mask is not None:
            middles = (detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2
            x, y = np.clip(middles, 0, (width - 1, height - 1)).astype(np.intp).T
            detections = detections[~mask[y, x]]
        if frame.depth is None or frame.camera is None:
            self._latest = self._targets(frame, _Rows(detections), np.eye(4))
        else:
            sensor = Sensor(np.ascontiguousarray(frame.color), frame.depth, frame.camera, mask)
            self._latest = self._process_in_3d(frame, sensor, detections)
        return self._latest

    def census(self) -> Census:
        """The distinct fruit since the start or the last reset."""
        return self._fruit_map.census(self._claims.ended)

    def claim(self, now_ns: int) -> Targets:
        """Holds the best target for the arm, or raises a ClaimError that says why it cannot."""
        return self._claims.claim(self._latest, now_ns)

    def claimed(self, now_ns: int) -> Targets | None:
        """The claimed target as now known. None with no claim, or if it is gone or blocked."""
        return self._claims.claimed(now_ns)

    def report(self, success: bool, now_ns: int) -> None:
        self._claims.report(success, now_ns)

    def release(self, now_ns: int) -> None:
        self._claims.release(now_ns)

    def _start(self, first_id: int) -> None:
        self._fruit_map = FruitMap(self._crop, first_id)
        self._chooser = Chooser(self._crop)
        self._claims = Claims(self._settings)
        self._latest = None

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

    def _process_in_3d(self, frame: Frame, sensor: Sensor, detections: Detections) -> Targets:
        settings = self._settings
        pose = pose_of(settings.target_frame, frame.poses) if settings.target_frame else np.eye(4)
        up = self._up @ pose[:3, :3]
        sightings = locate(sensor, detections, self._crop, up, settings.ripe_hue)
        if settings.keep_out:
            kept = ~inside(settings.keep_out_regions, frame.poses, sightings["center"])
            detections, sightings = detections[kept], sightings[kept]
        located = np.flatnonzero(np.isfinite(sightings["diameter"]))
        sightings, classes = sightings[located], detections.classes[located]
        self.warnings = _size_warnings(sightings["diameter"], classes, self._crop)
        self._lap("locate")

        fruit = self._fruit_map.observe(
            sightings, classes, sensor, pose, frame.stamp_ns, settings, self._claims
        )
        self._lap("track")

        choice = self._chooser.choose(fruit, sensor, frame.poses, settings, self._claims, up)
        self._fruit_map.remember(choice.codes)
        rows = _Rows(detections)
        rows.ids[located], rows.estimates[located] = fruit.ids, fruit.estimates
        rows.codes[located], rows.costs[located] = choice.codes, choice.costs
        rows.approaches[located] = choice.approaches
        targets = self._targets(frame, rows, pose)
        if (held_id := self._claims.held_id) is not None:
            self._claims.refine(
                targets,
                np.column_stack([transformed(pose, fruit.others[:, :3]), fruit.others[:, 3]]),
                precise=bool(choice.precise[fruit.ids == held_id].any()),
                vanished=self._fruit_map.tracker.has_vanished(held_id),
            )
        self._lap("choose")
        return targets

    def _targets(self, frame: Frame, rows: "_Rows", pose: Pose) -> Targets:
        order = np.lexsort((rows.costs, rows.codes))
        detections, estimates = rows.detections[order], moved(pose, rows.estimates[order])
        centers, diameters = estimates["center"].copy(), estimates["diameter"].copy()
        approaches = rows.approaches[order] @ pose[:3, :3].T
        labels, has_stalk = self._crop.labels, self._crop.shape == "cluster"
        return Targets(
            stamp_ns=frame.stamp_ns,
            frame_id=self._settings.target_frame or frame.frame_id,
            detections=detections,
            labels=tuple(labels[index] for index in detections.classes.tolist()),
            ids=rows.ids[order],
            statuses=tuple(BEST_FIRST[code] for code in rows.codes[order].tolist()),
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
    """A row for each detection, in the camera's frame. Each starts as a fruit with no depth."""

    def __init__(self, detections: Detections) -> None:
        count = len(detections)
        self.detections = detections
        self.ids: Ints = np.full(count, NO_TRACK)
        self.estimates: Array = np.full(count, np.nan, SIGHTING)
        self.codes: Ints = np.full(count, CODES[Status.NO_DEPTH])
        self.costs: Floats = -detections.scores.astype(float)
        self.approaches: Floats = np.full((count, 3), np.nan)


def _size_warnings(diameters: Floats, classes: Ints, crop: Crop) -> tuple[str, ...]:
    sizes = sorted(
        size
        for size, index in zip(diameters.tolist(), classes.tolist(), strict=True)
        if not crop.classes[index].group
    )
    smallest, largest = crop.diameter_range
    if not sizes or smallest / 2.5 <= (median := sizes[len(sizes) // 2]) <= largest * 2.5:
        return ()
    return (
        f"the fruit measure {1000 * median:.4g} mm across, but this crop is {1000 * smallest:g} to "
        f"{1000 * largest:g} mm: depth is probably in the wrong unit (16-bit depth must be in "
        "millimetres, float depth in metres), or the calibration is another camera's",
    )
