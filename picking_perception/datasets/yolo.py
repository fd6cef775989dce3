"""YOLO: one text file for each image, with boxes or polygons as shares of the image's size."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import yaml

from picking_perception.core.documents import TextLoader, number, numbers, reading, text_lines
from picking_perception.core.errors import InputError
from picking_perception.datasets.about import About, listed
from picking_perception.datasets.folder import Folder, labelled_image, upright_size
from picking_perception.datasets.labelled import Instance, LabelledImage, class_name
from picking_perception.datasets.places import SPLITS

_MOST_OVERHANG = 1.5


def class_names(names: Any) -> dict[int, str]:
    """`names` as data.yaml has them, a list or a map, or the lines of classes.txt."""
    if not isinstance(names, list | dict):
        raise InputError(f"names must be a list of class names, not {names!r}")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    named = ((int(number(index, "names")), class_name(name)) for index, name in pairs)
    return dict(sorted(pair for pair in named if pair[1]))


@dataclass(frozen=True)
class Description:
    """A data.yaml."""

    file: Path
    names: Mapping[int, str]
    root: Path
    splits: Mapping[str, Any]
    about: About


def read_description(path: Path) -> Description:
    with reading(path):
        content = yaml.load(path.read_bytes(), TextLoader)
        if not isinstance(content, dict):
            raise InputError("expected lines for names, train and val")
        if "kpt_shape" in content:
            raise InputError("its labels are keypoints: export boxes or polygons")
        names = class_names(content["names"])
        if (count := number(content.get("nc") or len(names), "nc")) > max(names, default=-1) + 1:
            raise InputError(f"nc is {count:g}, but the names are {names}: is a comma missing?")
        # `path` is often of another machine, and then the data lie beside the file.
        root = (path.parent / content.get("path", "")).resolve()
        root = root if content.get("path") and root.is_dir() else path.parent
        entries = ((SPLITS.get(key.lower()), entry) for key, entry in content.items())
        splits = {split: entry for split, entry in entries if split and entry}
        # Roboflow states the licence in a section of its own.
        sections = [each for each in (content, *content.values()) if isinstance(each, dict)]
        licence = listed(each.get(key) for each in sections for key in ("license", "licence"))
        return Description(path, names, root, splits, About(licence=licence))


def listed_classes(folder: Folder) -> dict[int, str]:
    """The names in classes.txt, or in Darknet's obj.names. There may be copies."""
    lists = {
        path: class_names(text_lines(path))
        for path in folder.with_suffix(".txt", ".names")
        if path.name.lower() == "classes.txt" or path.suffix == ".names"
    }
    first = next(iter(lists), None)
    for other, names in lists.items():
        if first and names != lists[first]:
            raise InputError(f"{first} and {other} list different classes: make them agree")
    return lists[first] if first else {}


def label_files(folder: Folder) -> list[Path]:
    return [
        path
        for path in folder.with_suffix(".txt")
        if folder.has_image(path.stem)
        or ("labels" in path.relative_to(folder.root).parts and path.stem != "classes")
    ]


def read_yolo(path: Path, names: Mapping[int, str], folder: Folder) -> LabelledImage:
    with reading(path):
        if not names:
            raise InputError("YOLO labels need a classes.txt or data.yaml beside them")
        image = folder.image_for(path)
        size = upright_size(image)[:2]
    instances = []
    for place, line in enumerate(text_lines(path), start=1):
        if line and not line.startswith("#"):
            with reading(f"{path}, line {place}"):
                instances.append(_instance(numbers(line.split(), "a YOLO label"), names, size))
    with reading(path):
        return labelled_image(image, instances)


def _instance(row: list[float], names: Mapping[int, str], size: tuple[int, ...]) -> Instance:
    if row[0] not in names:
        raise InputError(f"class {row[0]:g} has no name; the classes are {dict(names)}")
    values = row[1:5] if len(row) == 6 else row[1:]  # A sixth column is a model's score.
    if len(values) < 4 or len(values) % 2:
        raise InputError(f"expected a class and a box or polygon, found {len(row)} numbers")
    if max(values) > _MOST_OVERHANG:
        raise InputError(f"coordinates must be shares of the image, 0 to 1, not {max(values):g}")
    points = np.reshape(values, (-1, 2)) * size
    if len(points) == 2:
        points = points[0] + np.outer((-0.5, 0.5), points[1])
    return Instance.from_polygon(names[int(row[0])], points)


def listed_images(entry: Any, folder: Folder) -> set[Path]:
    """The images that data.yaml's `train` or `val` names: folders, or text files that list them."""
    found: set[Path] = set()
    for name in entry if isinstance(entry, list) else [entry]:
        # The front of such a path is often that of the machine on which it was written.
        parts = PureWindowsPath(name).parts
        tails = (folder.root.joinpath(*parts[start:]) for start in range(len(parts) or 1))
        place = next((tail for tail in tails if ".." not in tail.parts and tail.exists()), None)
        if place is None:
            raise InputError(f"found no '{name}' below {folder.root}")
        if place.is_dir():
            found.update(image for image in folder.images if image.is_relative_to(place))
        else:
            found.update(folder.image_for(place, line) for line in text_lines(place) if line)
    return found
