"""The stages joined: a frame in, ranked pick targets out."""

import time
from collections.abc import Callable

import numpy as np

from picking_perception.arrays import Image
from picking_perception.crop import Crop
from picking_perception.detections import Detections
from picking_perception.errors import InputError
from picking_perception.frame import Frame
from picking_perception.picking import geometry
from picking_perception.picking.claims import Claims
from picking_perception.picking.settings import PickingSettings
from picking_perception.targets import Census, Status, Targets


class Pipeline:
    """Turns frames into targets, and hands them to an arm. Not safe to share between threads."""

    def __init__(
        self, settings: PickingSettings, crop: Crop, detect: Callable[[Image], Detections] | None
    ) -> None:
        self._settings, self._crop, self._detect = settings, crop, detect
        self.timings: dict[str, float] = {}
        self.warnings: tuple[str, ...] = ()
        self.reset()

    def reset(self) -> None:
        self._claims = Claims(self._settings)
        self._latest: Targets | None = None
        self._fruit: list[tuple[np.ndarray, float]] = []

    def reconfigure(self, settings: PickingSettings) -> None:
        self._settings = self._claims.settings = settings

    def process(self, frame: Frame, detections: Detections | None = None) -> Targets:
        start = time.perf_counter()
        if detections is None:
            if self._detect is None:
                raise InputError("there is no detector, so each frame needs its detections")
            detections = self._detect(frame.color)
        detected = time.perf_counter()
        count, name = len(detections), self._settings.target_frame
        pose = frame.poses[name] if name else np.eye(4)
        centers, diameters = np.full((count, 3), np.nan), np.full(count, np.nan)
        ids, statuses = np.full(count, -1), [Status.NO_DEPTH] * count
        for row, box in enumerate(detections.boxes):
            if frame.depth is None or frame.camera is None:
                break
            middle, size = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
            (x1, y1), (x2, y2) = np.maximum([middle - size / 4, middle + size / 4], 0).astype(int)
            depths = frame.depth.values[y1 : y2 + 1, x1 : x2 + 1] * frame.depth.metres_per_unit
            depths = depths[np.isfinite(depths) & (depths > 0)]
            if not depths.size:
                continue
            skin = np.median(depths)
            diameters[row] = size.max() / detections.box_looseness / frame.camera.fx * skin
            center = frame.camera.rays(middle - 0.5) * (skin + 0.45 * diameters[row])
            centers[row] = geometry.transformed(pose, center)
            near = [
                i for i, f in enumerate(self._fruit) if np.linalg.norm(f[0] - centers[row]) < 0.03
            ]
            if not near:
                self._fruit.append((centers[row], diameters[row]))
            ids[row] = near[0] if near else len(self._fruit) - 1
            statuses[row] = self._claims.status(int(ids[row])) or Status.PICKABLE
        approaches = geometry.unit(centers - pose[:3, 3])
        up = np.array([0.0, 0, 1] if name else [0.0, -1, 0])
        self._latest = Targets(
            stamp_ns=frame.stamp_ns,
            frame_id=name or frame.frame_id,
            detections=detections,
            labels=tuple(self._crop.labels[i] for i in detections.classes),
            ids=ids,
            statuses=tuple(statuses),
            centers=centers,
            surfaces=centers - approaches * diameters[:, None] / 2,
            diameters=diameters,
            covariances=(0.1 * diameters[:, None, None]) ** 2 * np.eye(3),
            approaches=approaches,
            orientations=geometry.orientations(approaches, up),
            visible=diameters * 0 + 1,
        )[np.argsort([status is not Status.PICKABLE for status in statuses], kind="stable")]
        self.timings = {"detect": detected - start, "locate": time.perf_counter() - detected}
        return self._latest

    def census(self) -> Census:
        return Census(
            ids=np.arange(len(self._fruit)),
            centers=np.array([fruit[0] for fruit in self._fruit]).reshape(-1, 3),
            diameters=np.array([fruit[1] for fruit in self._fruit]),
            statuses=tuple(
                self._claims.ended.get(i, Status.PICKABLE) for i in range(len(self._fruit))
            ),
        )

    def claim(self, now_ns: int) -> Targets:
        return self._claims.claim(self._latest, now_ns)

    def claimed(self, now_ns: int) -> Targets | None:
        return self._claims.claimed(now_ns)

    def report(self, success: bool, now_ns: int) -> None:
        self._claims.report(success, now_ns)

    def release(self, now_ns: int) -> None:
        self._claims.release(now_ns)
