"""Pairing a folder's colour and depth files: by name, or by time as TUM's layout needs."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PureWindowsPath

from picking_perception.core.documents import text_lines
from picking_perception.core.errors import InputError
from picking_perception.sources.rgbd.layout import Layout, frame_name

_SECONDS = r"(?P<seconds>\d+(?:\.\d*)?(?:[eE][+-]?\d{1,2})?)"
_STAMP_LINE = re.compile(rf"(?P<name>.+?)\s+{_SECONDS}"), "000012 3.25"
_TUM_LINE = re.compile(rf"{_SECONDS}\s+(?P<name>.+)"), "3.25 rgb/000012.png"
"""Each is a line's pattern, and an example."""
_TUM_LISTS = ("rgb.txt", "depth.txt")
_STAMP_AS_NAME = re.compile(r"\d+\.\d+")

Timed = list[tuple[int, Path]]


@dataclass(frozen=True)
class Shot:
    color: Path
    depth: Path | str
    """The file, or why there is none."""
    stamp_ns: int | None = None
    depth_lag_ns: int = 0


def shots_of(layout: Layout, tolerance: float) -> tuple[list[Shot], bool]:
    """A shot for each colour image, and whether the folder is laid out as TUM's are."""
    lists = [layout.folder / name for name in _TUM_LISTS]
    if all(path.exists() for path in lists):
        return list(_by_time(_listed(lists[0]), _listed(lists[1]), tolerance)), True
    if _are_named_by_own_times(layout):
        return list(_by_time(_timed(layout.colors), _timed(layout.depths), tolerance)), True
    is_tum = lists[0].exists() or any(layout.folder.glob("associat*.txt"))
    return list(_by_name(layout)), is_tum


def _are_named_by_own_times(layout: Layout) -> bool:
    colors, depths = ({file.stem for file in files} for files in (layout.colors, layout.depths))
    are_stamps = all(_STAMP_AS_NAME.fullmatch(stem) for stem in colors | depths)
    return are_stamps and 2 * len(colors & depths) < min(len(colors), len(depths))


def _by_name(layout: Layout) -> Iterator[Shot]:
    stamps = _stamps(layout.folder / "stamps.txt", layout.colors)
    same_stem, same_frame = {file.stem: [file] for file in layout.depths}, defaultdict(list)
    for file in layout.depths:
        same_frame[frame_name(file)].append(file)
    color_stems = {file.stem for file in layout.colors}
    for color in layout.colors:
        free = [file for file in same_frame[frame_name(color)] if file.stem not in color_stems]
        found = same_stem.get(color.stem) or [f for f in free if "aligned" in f.stem] or free
        depth: Path | str = f"{color} has no depth image of the same name or number"
        if len(found) > 1:
            depth = f"{found[0]} and {found[1].name} are the same frame: keep one"
        elif found:
            depth = found[0]
        yield Shot(color, depth, stamps.get(color.stem))


def _by_time(colors: Timed, depths: Timed, tolerance: float) -> Iterator[Shot]:
    stamps = [stamp_ns for stamp_ns, _ in depths]
    for stamp_ns, color in colors:
        after = bisect_left(stamps, stamp_ns)
        lags = [(ns - stamp_ns, file) for ns, file in depths[max(after - 1, 0) : after + 1]]
        lag_ns, depth = min(lags, key=lambda each: abs(each[0]))
        if abs(lag_ns) <= tolerance * 1e9:
            yield Shot(color, depth, stamp_ns, lag_ns)
        else:
            cause = f"no depth image was taken within {tolerance:g} s of {color}"
            yield Shot(color, f"{cause}; the nearest is {abs(lag_ns) / 1e9:.3f} s away", stamp_ns)


def _timed(files: Sequence[Path]) -> Timed:
    return sorted((_nanoseconds(file.stem), file) for file in files)


def _listed(path: Path) -> Timed:
    stamps = _stamp_lines(path, *_TUM_LINE)
    if not stamps:
        raise InputError(f"{path} lists no image")
    return sorted((ns, path.parent / PureWindowsPath(n).as_posix()) for n, ns in stamps.items())


def _stamps(path: Path, colors: Sequence[Path]) -> dict[str, int]:
    """Each image's time, by its stem. No file means unrelated stills."""
    if not path.exists():
        return {}
    stamps, previous = _stamp_lines(path, *_STAMP_LINE), -1
    for stem in (color.stem for color in colors):
        if stem not in stamps:
            raise InputError(f"{path} has no line for the image {stem!r}")
        if stamps[stem] <= previous:
            raise InputError(f"{path}: the stamp of {stem!r} is not later than the one before it")
        previous = stamps[stem]
    return stamps


def _stamp_lines(path: Path, pattern: re.Pattern[str], example: str) -> dict[str, int]:
    stamps: dict[str, int] = {}
    for number, line in enumerate(text_lines(path), 1):
        if not line or line.startswith("#"):
            continue
        match = pattern.fullmatch(line)
        if not match or match["name"] in stamps:
            raise InputError(
                f"{path}, line {number}: expected a new image's name and its time in seconds "
                f"(such as {example!r}), not {line[:60]!r}"
            )
        stamps[match["name"]] = _nanoseconds(match["seconds"])
    return stamps


def _nanoseconds(seconds: str) -> int:
    return round(Decimal(seconds) * 10**9)
