"""A recording's frames, each with its boxes."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

from picking_perception.core.arrays import Image
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.core.scene import SceneMap
from picking_perception.detection.detector import Detector
from picking_perception.settings import Settings

_MOST_STREAMS = 4
Finder = Callable[[Frame], Detections]


class Boxed(NamedTuple):
    frame: Frame
    detections: Detections
    timings: dict[str, float]


def with_one_thread(settings: Settings) -> Settings:
    """A network's threads wait for each other, so on a CPU each frame gets a core to itself."""
    return settings if settings.threads else settings.updated({"threads": 1})


def stream_count(settings: Settings, detector: Detector) -> int:
    """How many frames to detect at once. A user who sets `threads` gets no more than those."""
    if settings.threads or detector.is_on_gpu:
        return 1
    return min(len(os.sched_getaffinity(0)), _MOST_STREAMS)


def with_boxes(
    frames: Iterable[Frame | LostFrame], finders: Sequence[Finder]
) -> Generator[Boxed | LostFrame, None, None]:
    """In order. The finders take turns, and none is given a frame before it has done its last."""
    pending: deque[Future[Boxed | LostFrame]] = deque()
    with ThreadPoolExecutor(len(finders), "detect") as pool:
        for frame, find in zip(frames, cycle(finders)):
            if len(pending) == len(finders):
                yield pending.popleft().result()
            pending.append(pool.submit(_detected, frame, find))
        yield from (future.result() for future in pending)


def found_boxes(detector: Detector) -> Finder:
    return lambda frame: detector.detect(frame.color)


def given_boxes(
    given: Mapping[int, Detections], scene_of: Callable[[Image], SceneMap | None]
) -> Finder:
    """The scene map is drawn all the same, wherever there is a path to check."""

    def boxes_of(frame: Frame) -> Detections:
        if frame.index not in given:
            return Detections.empty()
        scene = None if frame.depth is None else scene_of(frame.color)
        return replace(given[frame.index], scene=scene, given=True)

    return boxes_of


def _detected(frame: Frame | LostFrame, detect: Finder) -> Boxed | LostFrame:
    if isinstance(frame, LostFrame):
        return frame
    start = time.perf_counter()
    try:
        return Boxed(frame, detect(frame), {"detect": time.perf_counter() - start})
    except InputError as error:
        return LostFrame(frame.index, frame.stamp_ns, str(error))
