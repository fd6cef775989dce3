"""Telling a folder's colour images from its depth images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from picking_perception.core.errors import InputError
from picking_perception.core.files import natural_order
from picking_perception.sources.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, without_originals

ARRAY_SUFFIX = ".npy"
_COLOR = r"colou?r|rgb"
_ENDING = r"([_-]?(images?|imgs?|frames?|maps?|raw|rect))*"
_COLOR_FOLDERS = ("color", rf"({_COLOR})s?{_ENDING}", rf"(images?|imgs?){_ENDING}")
_DEPTH_FOLDERS = (
    rf"(aligned|registered)[_-]?depth(_to_({_COLOR}))?|depth[_-]?(aligned|registered)",
    "depth",
    rf"depths?{_ENDING}",
)
"""The best first: where both were saved, aligned depth is the one that fits the colour."""
_ROLE = re.compile(rf"(aligned_)?depth(_to_({_COLOR}))?|{_COLOR}|image|img|frame")


@dataclass(frozen=True)
class Layout:
    folder: Path
    colors: Sequence[Path]
    depths: Sequence[Path]


def layout_of(folder: Path) -> Layout | None:
    """None where it is no RGB-D folder."""
    if not folder.is_dir():
        return None
    color_folder, depth_folder = (_inner(folder, each) for each in (_COLOR_FOLDERS, _DEPTH_FOLDERS))
    files = _files(color_folder or folder)
    if color_folder and depth_folder:
        colors, depths = files, _files(depth_folder)
    else:
        depths = [f for f in files if "depth" in f.stem.lower() or f.suffix == ARRAY_SUFFIX]
        others = sorted(set(files) - set(depths), key=natural_order)
        colors = [file for file in others if re.search(_COLOR, file.stem.lower())] or others
        if not (color_folder or (colors and depths)):
            return None
    colors = without_originals([file for file in colors if file.suffix != ARRAY_SUFFIX])
    if not colors:
        raise InputError(f"{color_folder or folder} holds no images ({', '.join(IMAGE_SUFFIXES)})")
    # A picture that is saved beside an array of its name is only a preview.
    arrays = {file.stem for file in depths if file.suffix == ARRAY_SUFFIX}
    depths = [file for file in depths if file.suffix == ARRAY_SUFFIX or file.stem not in arrays]
    return Layout(folder, _distinct(colors), _distinct(without_originals(depths)))


def frame_name(file: Path) -> str:
    """What a colour file and its depth file share: `1` for `color_0001` and for `1.depth`."""
    words = re.findall(r"\d+|[^\W\d_]+", _ROLE.sub(" ", file.stem.lower()))
    return " ".join(word.lstrip("0") or "0" for word in words)


def _inner(folder: Path, patterns: Sequence[str]) -> Path | None:
    inner = sorted(path for path in folder.iterdir() if path.is_dir())
    named = (path for each in patterns for path in inner if re.fullmatch(each, path.name.lower()))
    return next(named, None)


def _files(folder: Path) -> list[Path]:
    suffixes = (*IMAGE_SUFFIXES, *UNREAD_SUFFIXES, ARRAY_SUFFIX)
    files = (file for file in folder.iterdir() if not file.name.startswith("."))
    return sorted((file for file in files if file.suffix.lower() in suffixes), key=natural_order)


def _distinct(files: list[Path]) -> list[Path]:
    named: dict[str, Path] = {}
    for file in files:
        if named.setdefault(file.stem, file) != file:
            raise InputError(f"{named[file.stem]} and {file.name} are the same frame: keep one")
    return files
