"""Images in, boxes out, on the fastest runtime that gives the right results."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from picking_perception.core.arrays import Bools, Image
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InferenceError, ModelError, SettingsError, nearest_name
from picking_perception.core.scene import SceneMap
from picking_perception.detection.grading import graded, one_class_each
from picking_perception.detection.loading import model_for
from picking_perception.detection.model import Model, model_path
from picking_perception.detection.network import Network
from picking_perception.detection.reference import IMAGE_FILE, Reference, read_reference
from picking_perception.detection.resize import Size
from picking_perception.detection.runtimes.catalogue import RUNTIMES, Runtime, gpu_is_present
from picking_perception.detection.seams import joined
from picking_perception.detection.settings import DetectionSettings
from picking_perception.detection.tiling import Tile, plan_tiles
from picking_perception.sources.images import read_image

SCENE_MODEL = "apple"
"""Draws the scene map for models that have none of their own."""
_MOST_THREADS = 4
_NO_BOXES = 2.0
"""A score that none reaches."""
_DEFECT_ODDS = 0.5
"""Every class has some score on a sound fruit, so a defect needs this share of the best."""


class Detector:
    """Not thread-safe. The first frame of a new shape may build an engine, and says so."""

    def __init__(
        self,
        settings: DetectionSettings,
        on_progress: Callable[[str], None] | None = None,
        *,
        first_frame: Size | None = None,
        with_scene: bool = False,
    ) -> None:
        """Knowing the size of the `first_frame` saves loading a network that it would not use.

        `with_scene`, all results have a scene map, even if that takes a second network.
        """
        self.model = model_for(settings)
        self._with_scene = with_scene
        self.mapper: Detector | None = None
        """That second network."""
        self.min_score = settings.min_score or self.model.threshold
        self._wanted = _wanted_classes(self.model, settings.classes)
        self._has_defects, self._tile_size = self.model.crop.defective.any(), settings.tile_size
        self._threads = settings.threads or min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        self._on_progress = on_progress or logging.getLogger(__name__).warning
        self.warnings: tuple[str, ...] = ()

        size = self._last_input_for(first_frame) if first_frame else self.model.input_sizes[0]
        first, passed_over = self._choose(settings, size)
        self._networks = {first.size: first}
        self._runtime, self.precision = first.runtime, first.precision
        self.runtime_name, self.is_on_gpu = first.runtime.name, first.runtime.on_gpu
        how = "the fastest that works" if settings.runtime == "auto" else "asked for by name"
        self.runtime_reason = "; ".join([f"{how}, in {first.precision}", *passed_over])
        if not first.runtime.on_gpu and gpu_is_present():
            self.warnings += (
                f"a GPU is present but unused: {self.runtime_name} is {self.runtime_reason}",
            )
        if with_scene and not self.model.maps_scene:
            self.mapper = scene_mapper(settings, on_progress, first_frame=first_frame)

    def detect(self, image: Image) -> Detections:
        frame, crop = (image.shape[1], image.shape[0]), self.model.crop
        if tiles := plan_tiles(frame, self.model, self._tile_size):
            results = [self._in_tile(image, tile) for tile in tiles]
            found = replace(joined(tiles, results, crop), scene=None)
        else:
            found = self._in_one_pass(image, self.model.input_size_for(frame))
        if self._with_scene and found.scene is None:
            found = replace(found, scene=(self.mapper or self).scene_of(image))
        if self._has_defects:
            if not self.model.is_foreign:
                found = one_class_each(found, crop, least_odds=_DEFECT_ODDS)
            if self.min_score > self.model.threshold or not self._wanted.all():
                found = graded(found, crop)  # Or a spot is left out, and its fruit looks sound.
        return found[self._wanted[found.classes] & (found.scores >= self.min_score)]

    def scene_of(self, image: Image) -> SceneMap | None:
        size = self.model.input_size_for((image.shape[1], image.shape[0]))
        return self._network(size).infer(image, _NO_BOXES)[0].scene

    def network_at(self, size: Size) -> Network:
        """A new network in the chosen runtime, checked against the reference result."""
        return self._verified(size, self._runtime, self.precision)

    def __enter__(self) -> "Detector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._networks:
            self._networks.popitem()[1].close()
        if self.mapper:
            self.mapper.close()

    def _last_input_for(self, frame: Size) -> Size:
        tiles = plan_tiles(frame, self.model, self._tile_size)
        return tiles[-1].input_size if tiles else self.model.input_size_for(frame)

    def _network(self, size: Size) -> Network:
        if size not in self._networks:
            self._networks[size] = self.network_at(size)
        return self._networks[size]

    def _in_one_pass(self, image: Image, size: Size) -> Detections:
        # Asking for surer fruit must not hide their defects.
        least = min(self.min_score, self.model.threshold) if self._has_defects else self.min_score
        found, resize = self._network(size).infer(image, least)
        boxes = resize.to_frame(found.boxes)
        kept = np.flatnonzero((boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1)
        return replace(found, boxes=boxes, box_looseness=self.model.box_looseness)[kept]

    def _in_tile(self, image: Image, tile: Tile) -> Detections:
        x1, y1, x2, y2 = tile.box
        found = self._in_one_pass(image[y1:y2, x1:x2], tile.input_size)
        return replace(found, boxes=found.boxes + np.array([x1, y1, x1, y1]))

    def _choose(self, settings: DetectionSettings, size: Size) -> tuple[Network, list[str]]:
        """The first runtime and precision that work, and why those before them did not."""
        failures: dict[str, list[str]] = {}
        for runtime in RUNTIMES:
            if settings.runtime not in ("auto", runtime.name):
                continue
            if settings.runtime == "auto" and runtime.on_gpu and not gpu_is_present():
                failures.setdefault("there is no NVIDIA GPU", []).append(runtime.name)
                continue
            usual = runtime.precisions(has_int8=self.model.int8_file is not None)
            for precision in usual if settings.precision == "auto" else (settings.precision,):
                try:
                    network = self._verified(size, runtime, precision)
                except InferenceError as error:
                    failures.setdefault(str(error), []).append(f"{runtime.name} {precision}")
                else:
                    return network, _told(failures)
        if settings.runtime != "auto":
            raise InferenceError(f"{settings.runtime} cannot run: {'; '.join(failures)}")
        raise InferenceError(f"no runtime works: {'; '.join(_told(failures))}")

    def _open(self, size: Size, runtime: Runtime, precision: str) -> Network:
        return Network(
            self.model,
            size,
            runtime,
            precision,
            threads=self._threads,
            on_progress=self._on_progress,
        )

    def _verified(self, size: Size, runtime: Runtime, precision: str) -> Network:
        reference = self._reference(size, runtime)
        network = self._open(size, runtime, precision)
        try:
            if reference:
                network.verify(reference)
        except BaseException:
            network.close()
            raise
        return network

    def _reference(self, size: Size, runtime: Runtime) -> Reference | None:
        if self.model.folder:
            reference = read_reference(self.model.folder, size)
            if reference.best.classes.max() >= len(self.model.crop.classes):
                raise ModelError(f"{self.model.folder}: model.yaml lists too few classes")
            return reference
        if not runtime.on_gpu or not gpu_is_present():
            return None
        # A bare ONNX file stores no result, so the CPU's result on a picture of ours stands in.
        image = read_image(model_path("apple") / IMAGE_FILE)
        causes = []
        for on_cpu in (each for each in RUNTIMES if not each.on_gpu):
            try:
                reference = self._open(size, on_cpu, "fp32").make_reference(image)
            except InferenceError as error:
                causes.append(str(error))
            else:
                return reference if len(reference.best) else None
        raise InferenceError(f"an .onnx file is checked against the CPU, but: {'; '.join(causes)}")


def scene_mapper(
    settings: DetectionSettings,
    on_progress: Callable[[str], None] | None = None,
    *,
    first_frame: Size | None = None,
) -> Detector:
    """A detector for `scene_of` alone. Of the settings, it takes those that fit any model."""
    own = DetectionSettings(model=SCENE_MODEL, runtime=settings.runtime, threads=settings.threads)
    return Detector(own, on_progress, first_frame=first_frame)


def _told(failures: dict[str, list[str]]) -> list[str]:
    return [f"not {' or '.join(names)}: {cause}" for cause, names in failures.items()]


def _wanted_classes(model: Model, names: tuple[str, ...]) -> Bools:
    labels = model.crop.labels
    for name in names:
        if name not in labels:
            nearest = nearest_name(name, labels)
            raise SettingsError(f"{model.name} has no class '{name}': did you mean '{nearest}'?")
    return np.array([not names or label in names for label in labels])
