"""A recording's frames, each with its boxes."""

import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from typing import NamedTuple

from picking_perception.core.arrays import Image
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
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


def with_detected_boxes(
    frames: Iterable[Frame | LostFrame], detect: Callable[[Image], Detections]
) -> Generator[Boxed | LostFrame, None, None]:
    for frame in frames:
        yield frame if isinstance(frame, LostFrame) else _detected(frame, detect)


def with_given_boxes(
    frames: Iterable[Frame | LostFrame], given: Mapping[int, Detections]
) -> Iterator[Boxed | LostFrame]:
    none = Detections.empty()
    for frame in frames:
        yield (
            frame
            if isinstance(frame, LostFrame)
            else Boxed(frame, given.get(frame.index, none), {})
        )


def _detected(frame: Frame, detect: Callable[[Image], Detections]) -> Boxed | LostFrame:
    start = time.perf_counter()
    try:
        return Boxed(frame, detect(frame.color), {"detect": time.perf_counter() - start})
    except InputError as error:
        return LostFrame(frame.index, frame.stamp_ns, str(error))
