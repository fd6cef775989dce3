"""A recording's frames, each with its boxes."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from picking_perception.core.arrays import Image
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.core.scene import SceneMap
from picking_perception.settings import Settings

_PLENTY_OF_CORES = 5


class Boxed(NamedTuple):
    frame: Frame
    detections: Detections
    timings: dict[str, float]


def leaving_a_core(settings: Settings) -> Settings:
    """The network's threads wait for each other, so none may share the core that picks."""
    cores = len(os.sched_getaffinity(0))
    if settings.threads or cores >= _PLENTY_OF_CORES:
        return settings
    return settings.updated({"threads": max(cores - 1, 1)})


def with_boxes(
    frames: Iterable[Frame | LostFrame], detect: Callable[[Frame], Detections]
) -> Generator[Boxed | LostFrame, None, None]:
    for frame in frames:
        yield frame if isinstance(frame, LostFrame) else _detected(frame, detect)


def given_boxes(
    given: Mapping[int, Detections], scene_of: Callable[[Image], SceneMap | None]
) -> Callable[[Frame], Detections]:
    """The scene map is drawn all the same, wherever there is a path to check."""

    def boxes_of(frame: Frame) -> Detections:
        if frame.index not in given:
            return Detections.empty()
        scene = None if frame.depth is None else scene_of(frame.color)
        return replace(given[frame.index], scene=scene, given=True)

    return boxes_of


def _detected(frame: Frame, detect: Callable[[Frame], Detections]) -> Boxed | LostFrame:
    start = time.perf_counter()
    try:
        return Boxed(frame, detect(frame), {"detect": time.perf_counter() - start})
    except InputError as error:
        return LostFrame(frame.index, frame.stamp_ns, str(error))
