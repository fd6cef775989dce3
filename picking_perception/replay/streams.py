"""Detecting in several of a recording's frames at once."""

import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle

from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.detection.detector import Detector
from picking_perception.perceiver import Detected, FramePerceiver
from picking_perception.settings import Settings

_MOST_STREAMS = 4


def with_one_thread(settings: Settings) -> Settings:
    """A network's threads wait for each other, so on a CPU each frame gets a core to itself."""
    return settings if settings.threads else settings.updated({"threads": 1})


def stream_count(settings: Settings, detector: Detector) -> int:
    """How many frames to detect at once. A user who sets `threads` gets no more than those."""
    if settings.threads or detector.is_on_gpu:
        return 1
    return min(len(os.sched_getaffinity(0)), _MOST_STREAMS)


def detected_frames(
    frames: Iterable[Frame | LostFrame], perceiver: FramePerceiver, streams: int
) -> Generator[Detected | LostFrame, None, None]:
    """In order. The streams take turns, and none is given a frame before it has done its last."""

    def detect(frame: Frame | LostFrame, stream: int) -> Detected | LostFrame:
        if isinstance(frame, LostFrame):
            return frame
        try:
            return perceiver.detect(frame, stream)
        except InputError as error:
            return LostFrame(frame.index, frame.stamp_ns, str(error))

    pending: deque[Future[Detected | LostFrame]] = deque()
    with ThreadPoolExecutor(streams, "detect") as pool:
        for frame, stream in zip(frames, cycle(range(streams))):
            if len(pending) == streams:
                yield pending.popleft().result()
            pending.append(pool.submit(detect, frame, stream))
        yield from (future.result() for future in pending)
