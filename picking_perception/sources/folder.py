"""RGB-D folders: `color/`, `depth/`, `camera_info.yaml` and, for a sequence, `stamps.txt`."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth, Frame, LostFrame
from picking_perception.sources.calibration import fitted, read_camera_file
from picking_perception.sources.images import IMAGE_SUFFIXES, read_depth_image, read_image
from picking_perception.sources.registration import stretched
from picking_perception.sources.settings import SourceSettings

_STAMP_LINE = re.compile(r"(.+?)\s+(\d+(?:\.\d*)?(?:[eE][+-]?\d{1,2})?)")


def natural_order(path: Path) -> list[str | Decimal]:
    """A sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"(\d+\.\d+|\d+)", path.name)
    return [Decimal(part) if place % 2 else part for place, part in enumerate(parts)]


def folder_frames(folder: Path, settings: SourceSettings) -> Iterator[Frame | LostFrame]:
    if settings.needed_frames:
        raise InputError(
            f"an RGB-D folder has no transforms, so the frame {settings.needed_frames[0]!r} is "
            "unknown: leave target_frame and arm_frame empty"
        )
    for needed in ("depth", "camera_info.yaml"):
        if not (folder / needed).exists():
            raise InputError(f"the RGB-D folder {folder} lacks {needed}")
    camera = read_camera_file(folder / "camera_info.yaml")
    colors, depths = _images_by_stem(folder / "color"), _images_by_stem(folder / "depth")
    stamps = _read_stamps(folder / "stamps.txt", list(colors))
    for index, (stem, color) in enumerate(colors.items()):
        try:
            if stem not in depths:
                raise InputError(f"{color} has no depth image of the same name in depth/")
            yield _read_frame(index, stamps.get(stem), color, depths[stem], camera)
        except InputError as error:
            yield LostFrame(index, stamps.get(stem), str(error))


def _read_frame(
    index: int, stamp_ns: int | None, color_file: Path, depth_file: Path, camera: Camera
) -> Frame:
    # Depth and calibration refer to the sensor's grid, however the camera was held.
    color = read_image(color_file, upright=False)
    camera = fitted(camera, color.shape[1], color.shape[0], str(color_file))
    depth = stretched(Depth(read_depth_image(depth_file), 0.001), camera)
    return Frame(color=color, depth=depth, camera=camera, stamp_ns=stamp_ns, index=index)


def _images_by_stem(folder: Path) -> dict[str, Path]:
    images: dict[str, Path] = {}
    for file in sorted(folder.iterdir(), key=natural_order):
        is_image = file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".")
        if is_image and images.setdefault(file.stem, file) != file:
            raise InputError(f"{images[file.stem]} and {file.name} are the same frame: keep one")
    if not images:
        raise InputError(f"{folder} holds no images ({', '.join(IMAGE_SUFFIXES)})")
    return images


def _read_stamps(path: Path, stems: list[str]) -> dict[str, int]:
    """Lines of an image's name and its time in seconds. No file means unrelated stills."""
    if not path.exists():
        return {}
    stamps: dict[str, int] = {}
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        match = _STAMP_LINE.fullmatch(line)
        if not match or match[1] in stamps:
            raise InputError(
                f"{path}, line {number}: expected UTF-8 text with a new file stem, a space and "
                f"seconds (such as '000012 3.25'), not {line[:60]!r}"
            )
        stamps[match[1]] = round(Decimal(match[2]) * 10**9)
    previous = -1
    for stem in stems:
        if stem not in stamps:
            raise InputError(f"{path} has no line for the image {stem!r}")
        if stamps[stem] <= previous:
            raise InputError(f"{path}: the stamp of {stem!r} is not later than the one before it")
        previous = stamps[stem]
    return stamps
