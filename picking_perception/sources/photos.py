"""Photos, folders of photos and videos, as named images."""

import logging
import os
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2

from picking_perception.core.arrays import Image
from picking_perception.core.errors import InputError
from picking_perception.core.files import files_below, is_own_result
from picking_perception.sources.bags.storage import BAG_SUFFIXES
from picking_perception.sources.images import (
    IMAGE_SUFFIXES,
    UNREAD_SUFFIXES,
    check_size,
    read_image,
    without_originals,
)

VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v"),
    *(".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".3gp", ".flv"),
)
_MEDIA_SUFFIXES = IMAGE_SUFFIXES + VIDEO_SUFFIXES
_NOTES_SUFFIXES = (".txt", ".json", ".jsonl", ".xml", ".csv", ".yaml", ".yml", ".md", ".html")
"""Labels and results, which nobody expects to be searched."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Medium:
    path: Path
    name: str
    """Its path below the folder that was given, or just its file name. No two are the same."""

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


@dataclass(frozen=True)
class Picture:
    medium: Medium
    image: Image
    frame: int | None = None
    frames_per_second: float = 0.0


def find_media(paths: Sequence[Path]) -> list[Medium]:
    """In the order given, and by name within a folder."""
    names: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if path.is_dir():
            names |= {file: file.relative_to(path) for file in _media_below(path)}
        else:
            _refuse_recordings(path, [path])
            names.setdefault(path, Path(path.name))
    if max(Counter(names.values()).values()) > 1:
        whole = {path: Path(os.path.abspath(path)) for path in names}  # noqa: PTH100 (links stay)
        root = os.path.commonpath([path.parent for path in whole.values()])
        names = {path: whole[path].relative_to(root) for path in names}
    return [Medium(path, name.as_posix()) for path, name in names.items()]


def _media_below(folder: Path) -> list[Path]:
    files = list(files_below(folder))
    kinds = _MEDIA_SUFFIXES + UNREAD_SUFFIXES
    found = without_originals([file for file in files if file.suffix.lower() in kinds])
    if not found:
        _refuse_recordings(folder, files)
        raise InputError(f"{folder} holds no photo or video ({', '.join(_MEDIA_SUFFIXES)})")
    if others := [file for file in files if file.suffix.lower() not in kinds + _NOTES_SUFFIXES]:
        _log.warning("%d passed over as no photo or video, such as %r", len(others), str(others[0]))
    # A folder of nothing but results was named on purpose.
    fresh = [file for file in found if not is_own_result(file)] or found
    if earlier := len(found) - len(fresh):
        _log.warning("%d passed over in %r as an earlier run's results", earlier, str(folder))
    return fresh


def _refuse_recordings(given: Path, files: Sequence[Path]) -> None:
    if any(file.suffix.lower() in BAG_SUFFIXES for file in files):
        raise InputError(
            f"{given} is a recording, not a photo or video: give it to `replay` "
            "(with --set depth_topic= for boxes only)"
        )


def pictures(media: Sequence[Medium]) -> Generator[Picture | InputError, None, None]:
    """A damaged file gives its error in its place, and costs nothing else."""
    for medium in media:
        try:
            yield from (
                _frames(medium) if medium.is_video else [Picture(medium, read_image(medium.path))]
            )
        except InputError as error:
            yield error


def _frames(medium: Medium) -> Iterator[Picture]:
    video, count = cv2.VideoCapture(str(medium.path.absolute()), cv2.CAP_FFMPEG), 0
    try:
        rate, promised = video.get(cv2.CAP_PROP_FPS), video.get(cv2.CAP_PROP_FRAME_COUNT)
        while (read := video.read())[0]:
            check_size(read[1].shape[1], read[1].shape[0], medium.path)
            yield Picture(medium, cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), count, rate)
            count += 1
    finally:
        video.release()
    # Some containers only estimate their length.
    if not count or count < 0.9 * promised - 2:
        raise InputError(f"{medium.path} is damaged: only {count} of its frames can be read")
