"""YOLO: one text file for each image, with boxes or polygons as shares of the image's size."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from picking_perception.core.errors import InputError
from picking_perception.datasets.folder import (
    Folder,
    labelled_image,
    reading,
    text_lines,
    upright_size,
)
from picking_perception.datasets.labelled import Instance, LabelledImage

_MOST_OVERHANG = 1.5


def class_names(names: Any) -> dict[int, str]:
    """`names` as data.yaml has them, a list or a map, or the lines of classes.txt."""
    if not isinstance(names, list | dict):
        raise InputError(f"names must be a list of class names, not {names!r}")
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return dict(sorted((int(index), name.strip()) for index, name in pairs if name.strip()))


def read_yolo(path: Path, names: Mapping[int, str], folder: Folder) -> LabelledImage:
    with reading(path):
        image = folder.image_for(path)
        size = upright_size(image)[:2]
    instances = []
    for number, line in enumerate(text_lines(path), start=1):
        if line:
            with reading(f"{path}, line {number}"):
                instances.append(_instance([float(word) for word in line.split()], names, size))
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
