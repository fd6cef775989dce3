"""Video files that are whole or absent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2

from picking_perception.core.arrays import Image
from picking_perception.core.errors import InputError
from picking_perception.core.files import OWN_MARK, whole_file

_USUAL_RATE = 30.0
_NO_ROOM = "the disk is probably full; make room"


@contextmanager
def video_frames(path: Path, rate: float, size: Sequence[int]) -> Iterator[Callable[[Image], None]]:
    """Adds an RGB frame to an MP4 file."""
    with whole_file(path) as partial:
        codec, written = cv2.VideoWriter.fourcc(*"mp4v"), 0
        video = cv2.VideoWriter(str(partial), codec, rate or _USUAL_RATE, size)

        def add(image: Image) -> None:
            nonlocal written
            video.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
            written += 1

        try:
            if not video.isOpened():
                raise InputError(f"cannot write {path}: OpenCV cannot encode it, or {_NO_ROOM}")
            yield add
        finally:
            video.release()
        # OpenCV tells of no failed write, so only reading the file back shows one.
        if (readable := _count_frames(partial)) < written:
            raise InputError(
                f"{path} was not written: {readable} of {written} frames were stored, so {_NO_ROOM}"
            )
        with partial.open("ab") as file:
            file.write(OWN_MARK)


def _count_frames(path: Path) -> int:
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        return sum(iter(video.grab, False))
    finally:
        video.release()
