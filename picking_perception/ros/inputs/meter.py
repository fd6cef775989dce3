"""Rates, ages and timings over the last few seconds."""

import math
import statistics
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

_WINDOW = 3.0
_PAUSE_NS = 1_000_000_000
_LEAST_FRAMES = 10
"""Fewer camera frames than this say little about a rate."""


@dataclass(frozen=True)
class Reading:
    camera_hz: float
    """The camera's own pace, by the usual step between its stamps."""
    received_hz: float
    answered_hz: float
    lost_hz: float
    """Of images that came, but were damaged or lacked the rest of their frame."""
    age: float
    """The median time from a frame's stamp to its targets."""
    timings: Mapping[str, float]
    """The median seconds of each stage."""


class Meter:
    """One thread may record while another reads."""

    def __init__(self) -> None:
        self.answered = 0
        self._since = 0.0
        self._images: deque[tuple[float, int, int]] = deque(maxlen=1000)
        self._answers: deque[tuple[float, float, Mapping[str, float]]] = deque(maxlen=1000)

    @property
    def silence(self) -> float:
        """Seconds since the last colour image came."""
        return time.monotonic() - self._images[-1][0] if self._images else math.inf

    def image_came(self, stamp_ns: int, *, lost_so_far: int) -> None:
        self._images.append((time.monotonic(), stamp_ns, lost_so_far))

    def frame_answered(self, age: float, timings: Mapping[str, float]) -> None:
        self.answered += 1
        self._answers.append((time.monotonic(), age, timings))

    def restart(self) -> None:
        """Forgets the rates, which would otherwise be blamed for a pause that has ended."""
        self._since = time.monotonic()

    def reading(self) -> Reading | None:
        """None while there are too few frames to tell."""
        earliest = max(time.monotonic() - _WINDOW, self._since)
        images = [image for image in self._images.copy() if image[0] > earliest]
        answers = [answer for answer in self._answers.copy() if answer[0] > earliest]
        steps = sorted(b[1] - a[1] for a, b in pairwise(images) if 0 < b[1] - a[1] < _PAUSE_NS)
        if len(steps) < _LEAST_FRAMES or len(answers) < 2:
            return None
        stages = answers[-1][2]
        return Reading(
            camera_hz=1e9 / steps[len(steps) // 4],
            received_hz=1e9 / statistics.fmean(steps),
            answered_hz=(len(answers) - 1) / (answers[-1][0] - answers[0][0]),
            lost_hz=(images[-1][2] - images[0][2]) * 1e9 / sum(steps),
            age=statistics.median(answer[1] for answer in answers),
            timings={s: statistics.median(a[2].get(s, 0.0) for a in answers) for s in stages},
        )
