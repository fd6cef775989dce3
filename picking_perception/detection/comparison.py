"""Each runtime in each precision, held to the CPU's results and timed."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from picking_perception.core.arrays import Image
from picking_perception.core.detections import Detections, box_iou
from picking_perception.core.errors import InferenceError
from picking_perception.detection.detector import Detector
from picking_perception.detection.loading import model_for
from picking_perception.detection.model import model_path
from picking_perception.detection.reference import IMAGE_FILE
from picking_perception.detection.resize import Resize
from picking_perception.detection.runtimes.catalogue import RUNTIMES, Runtime
from picking_perception.detection.settings import DetectionSettings
from picking_perception.sources.images import read_image

FRAME_SIZE = (848, 480)
LEAST_AGREEMENT = 0.9
_SURE_MARGIN = 0.1
"""A box that is nearer than this to the threshold may come and go with rounding."""
_SAME_BOX_IOU = 0.8
_TIMED_FRAMES = 40


@dataclass(frozen=True)
class Agreement:
    """Shares of what two runtimes give alike. None where there is nothing to compare."""

    boxes: float | None
    """Of either's sure boxes."""
    masks: float | None
    """Of the cells of those boxes' masks."""
    scene: float | None
    """Of the scene map's cells."""

    @classmethod
    def between(
        cls, found: Sequence[Detections], expected: Sequence[Detections], min_score: float
    ) -> "Agreement":
        boxes, masks, scene = [], [], []
        for pair in zip(found, expected, strict=True):
            for one, other in (pair, pair[::-1]):
                sure = one[one.scores > min_score + _SURE_MARGIN]
                overlaps = box_iou(sure.boxes, other.boxes)
                matched = overlaps.max(axis=1, initial=0) > _SAME_BOX_IOU
                boxes += list(matched)
                if matched.any() and sure.masks is not None and other.masks is not None:
                    twins = other.masks[overlaps[matched].argmax(axis=1)]
                    masks += list((sure.masks[matched] == twins).mean(axis=(1, 2)))
                if one.scene and other.scene:
                    scene.append((one.scene.cells == other.scene.cells).mean())
        return cls(*(float(np.mean(hits)) if hits else None for hits in (boxes, masks, scene)))

    @property
    def is_enough(self) -> bool:
        shares = (self.boxes, self.masks, self.scene)
        return all(share is None or share >= LEAST_AGREEMENT for share in shares)


@dataclass(frozen=True)
class Trial:
    runtime: Runtime
    precision: str
    fault: str | None = None
    """Why it gave no results."""
    found: Sequence[Detections] = ()
    seconds: Sequence[float] = ()
    """For each frame, from the image in memory to its boxes."""

    @property
    def name(self) -> str:
        return f"{self.runtime.name} {self.precision}"


def trials(settings: DetectionSettings, on_progress: Callable[[str], None]) -> Iterator[Trial]:
    """One at a time, so that each has the GPU's memory. The last that works is the most exact."""
    model = model_for(settings)
    picture = read_image((model.folder or model_path("apple")) / IMAGE_FILE)
    frame = np.empty((*FRAME_SIZE[::-1], 3), np.uint8)
    Resize.between((picture.shape[1], picture.shape[0]), FRAME_SIZE).paint(picture, frame)
    # They differ, to catch a runtime that repeats an earlier result.
    images = [frame, *(cv2.flip(frame, axis) for axis in (1, 0, -1))]
    for runtime in RUNTIMES:
        for precision in runtime.all_precisions(has_int8=model.int8_file is not None):
            chosen = settings.updated({"runtime": runtime.name, "precision": precision})
            try:
                with Detector(chosen, on_progress, first_frame=FRAME_SIZE) as detector:
                    found = [detector.detect(image) for image in images]
                    seconds = [
                        _seconds_for(detector, images[index % len(images)])
                        for index in range(_TIMED_FRAMES)
                    ]
            except InferenceError as error:
                cause = str(error).removeprefix(f"{runtime.name} cannot run: ")
                yield Trial(runtime, precision, cause)
            else:
                yield Trial(runtime, precision, None, found, seconds)


def _seconds_for(detector: Detector, image: Image) -> float:
    start = time.perf_counter()
    detector.detect(image)
    return time.perf_counter() - start
