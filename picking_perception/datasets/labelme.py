"""LabelMe: one JSON file for each image, with rectangles, circles or polygons."""

from pathlib import Path
from typing import Any

import numpy as np

from picking_perception.core.errors import InputError
from picking_perception.datasets.folder import Folder, labelled_image
from picking_perception.datasets.labelled import Instance, LabelledImage


def read_labelme(path: Path, content: dict[str, Any], folder: Folder) -> LabelledImage:
    # Shapes that share a group are the pieces of one fruit, split by a leaf or a branch.
    groups: dict[object, list[Instance]] = {}
    for index, shape in enumerate(content["shapes"]):
        group = shape.get("group_id")
        key = index if group is None else (shape["label"], group)
        groups.setdefault(key, []).append(_instance(shape))
    size = (int(content.get("imageWidth") or 0), int(content.get("imageHeight") or 0))
    stated = "" if folder.has_image(path.stem) else content.get("imagePath", "")
    tags = {name: str(value).lower() for name, value in (content.get("flags") or {}).items()}
    instances = [instance for pieces in groups.values() for instance in _joined(pieces)]
    return labelled_image(folder.image_for(path, stated), instances, size, tags)


def _instance(shape: dict[str, Any]) -> Instance:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if kind == "circle":
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        radius = np.linalg.norm(points[1] - points[0])
        points = points[0] + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    elif kind in ("rectangle", "mask"):
        points = np.array([points.min(axis=0), points.max(axis=0)])
    elif kind != "polygon":
        raise InputError(f"'{shape['label']}' is a {kind}; use a rectangle, circle or polygon")
    return Instance.from_polygon(str(shape["label"] or ""), points)


def _joined(pieces: list[Instance]) -> list[Instance]:
    if not all(piece.outline for piece in pieces):
        return pieces
    outline = [piece.outline[0] for piece in pieces]
    whole = Instance.from_polygon(pieces[0].label, np.concatenate(outline).reshape(-1, 2))
    return [Instance(whole.label, whole.box, outline)]
