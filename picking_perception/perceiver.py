"""The one way in: the node, `replay` and the Python API all give their frames to this."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from picking_perception.core.detections import Detections
from picking_perception.core.errors import InferenceError
from picking_perception.core.frame import Frame
from picking_perception.core.targets import Targets
from picking_perception.detection.detector import Detector, scene_mapper
from picking_perception.detection.loading import model_for
from picking_perception.pipeline import Pipeline
from picking_perception.settings import Settings

_RELOAD_AFTER = 2.0
"""Seconds for which inference may fail before its runtime is loaded anew."""
Loader = Callable[[Settings], Detector]
Self = TypeVar("Self", bound="FramePerceiver")


class Detected(NamedTuple):
    frame: Frame
    detections: Detections
    seconds: float


def load_detector(settings: Settings, on_progress: Callable[[str], None] | None = None) -> Detector:
    """Only a camera with depth has paths to check, and so needs the scene map."""
    return Detector(settings, on_progress, with_scene=bool(settings.depth_topic))


class FramePerceiver:
    """Turns frames into targets, in two steps that may run on different threads."""

    def __init__(
        self,
        settings: Settings,
        load: Loader = load_detector,
        given: Mapping[int, Detections] | None = None,
    ) -> None:
        """`given` boxes, by frame index, replace the model's. The scene map is still drawn."""
        self.settings, self._given = settings, given
        if given is None:
            self._load, self._detectors = load, {0: load(settings)}
            self.model = self.detector.model
        else:
            self.model = model_for(settings)
            self._load = Detector if self.model.maps_scene else scene_mapper
            self._detectors = {0: self._load(settings)}
        self._failing_since: dict[int, float] = {}
        self.timings: dict[str, float] = {}
        """Seconds that each stage took on the last frame."""
        try:
            self.pipeline = Pipeline(settings, self.model.crop)
        except BaseException:
            self.close()
            raise

    @property
    def detector(self) -> Detector:
        return self._detectors[0]

    def perceive(self, frame: Frame) -> Targets:
        return self.process(self.detect(frame))

    def detect(self, frame: Frame, stream: int = 0) -> Detected:
        """Changes nothing that `process` reads. Each thread that calls it needs a `stream`."""
        start = time.monotonic()
        if start - self._failing_since.get(stream, start) > _RELOAD_AFTER:
            self._reload(stream)
        if stream not in self._detectors:
            self._detectors[stream] = self._load(self.settings)
            start = time.monotonic()
        try:
            detections = self._find(frame, self._detectors[stream])
        except InferenceError:
            self._failing_since.setdefault(stream, time.monotonic())
            raise
        self._failing_since.pop(stream, None)
        return Detected(frame, detections, time.monotonic() - start)

    def process(self, detected: Detected) -> Targets:
        """Takes the frames in order, from one thread at a time."""
        targets = self.pipeline.process(detected.frame, detected.detections)
        self.timings = {"detect": detected.seconds, **self.pipeline.timings}
        return targets

    def close(self) -> None:
        """Frees the model, which may hold a GPU's memory."""
        for detector in self._detectors.values():
            detector.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _reload(self, stream: int) -> None:
        try:
            self._detectors[stream].close()
            self._detectors[stream] = self._load(self.settings)
        finally:
            self._failing_since[stream] = time.monotonic()

    def _find(self, frame: Frame, detector: Detector) -> Detections:
        if self._given is None:
            return detector.detect(frame.color)
        if frame.index not in self._given:
            return Detections.empty()
        scene = None if frame.depth is None else detector.scene_of(frame.color)
        return replace(self._given[frame.index], scene=scene)
