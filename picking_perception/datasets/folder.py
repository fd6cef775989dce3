"""Finding the image that a label file speaks of, and holding the labels against it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import PIL.Image

from picking_perception.core.errors import InputError
from picking_perception.core.files import files_below, is_own_result
from picking_perception.datasets.labelled import Instance, LabelledImage, inside_image
from picking_perception.sources.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, unread_cause

_EXIF_ORIENTATION = 0x0112


def _key(name: str) -> str:
    """Windows ignores case, and macOS decomposes accents."""
    return unicodedata.normalize("NFC", name).casefold()


class Folder:
    """Every file below a folder, listed once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._files = list(files_below(root))
        self.images = [p for p in self.with_suffix(*IMAGE_SUFFIXES) if not is_own_result(p)]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.images:
            self._by_stem[_key(path.stem)].append(path)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self._files if path.suffix.lower() in suffixes]

    def has_image(self, stem: str) -> bool:
        return _key(stem) in self._by_stem

    def image_for(self, label_file: Path, stated: str = "") -> Path:
        """The image `stated` in the label file, or else the one of the label file's own name.

        Stated folders are often those of the labeller's machine, so they only break ties.
        """
        wanted = PureWindowsPath(stated or label_file.name)
        if not self.has_image(wanted.stem):  # Label Studio states a URL.
            wanted = PureWindowsPath(unquote(str(wanted)).rpartition("?d=")[2])
        found = self._by_stem.get(_key(wanted.stem), [])
        if not found:
            for path in self.with_suffix(*UNREAD_SUFFIXES):
                if _key(path.stem) == _key(wanted.stem):
                    raise InputError(unread_cause(path))
            raise InputError(f"found no image {stated or wanted.stem} below {self.root}")
        near = {*map(_key, label_file.parts), *map(_key, label_file.stem.split("_"))}

        def likeness(path: Path) -> tuple[int, ...]:
            folders = [_key(part) for part in path.parent.parts]
            return (
                path == label_file.parent.joinpath(*wanted.parts),
                _key(path.name) == _key(wanted.name),
                sum(_key(part) in folders for part in wanted.parent.parts),
                sum(part in near for part in folders),
                "images" in folders or "jpegimages" in folders,
                -len(folders),
            )

        best, *others = sorted(found, key=likeness, reverse=True)
        if others and likeness(others[0]) == likeness(best):
            raise InputError(f"it could be about {best} or {others[0]}: rename one of them")
        return best


def upright_size(path: Path) -> tuple[int, int, int]:
    """Width, height and EXIF orientation, from the file's header alone."""
    try:
        with PIL.Image.open(path) as image:
            # Asking a PNG for EXIF data that it lacks would decode all of it.
            has_exif = "exif" in image.info or image.format == "TIFF"
            orientation = image.getexif().get(_EXIF_ORIENTATION, 1) if has_exif else 1
            width, height = image.size
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image: replace it") from error
    return (height, width, orientation) if orientation >= 5 else (width, height, orientation)


def labelled_image(
    path: Path,
    instances: Iterable[Instance],
    stated_size: tuple[int, int] = (0, 0),
    tags: Mapping[str, str] | None = None,
) -> LabelledImage:
    """`stated_size` is the size that the labelling tool saw, or zeros where it does not say."""
    width, height, orientation = upright_size(path)
    if all(stated_size) and stated_size != (width, height):
        if orientation < 5 or stated_size != (height, width):
            raise InputError(
                f"its labels are for a {stated_size[0]}x{stated_size[1]} image, "
                f"but {path} is {width}x{height}"
            )
        instances = [_turned(instance, orientation, width, height) for instance in instances]
    kept = inside_image(instances, width, height)
    for mask in (each.outline for each in kept if isinstance(each.outline, dict)):
        if list(mask["size"]) != [height, width]:
            raise InputError(f"a mask has the size {mask['size']}, but {path} {[height, width]}")
    return LabelledImage(path, width, height, kept, tags or {})


def _turned(instance: Instance, orientation: int, width: int, height: int) -> Instance:
    """A label from a tool that ignored the EXIF rotation, moved onto the upright image."""

    def turn(flat: Iterable[float]) -> list[float]:
        values = list(flat)
        xs = [width - y if orientation in (6, 7) else y for y in values[1::2]]
        ys = [height - x if orientation in (7, 8) else x for x in values[::2]]
        return [value for point in zip(xs, ys, strict=True) for value in point]

    if isinstance(instance.outline, dict):
        raise InputError("its run-length masks ignore the image's EXIF rotation: export polygons")
    x1, y1, x2, y2 = turn(instance.box)
    outline = instance.outline and [turn(polygon) for polygon in instance.outline]
    return replace(instance, box=(x1, y1, x2, y2), outline=outline)
