"""LabelMe: one JSON file for each image, with rectangles, circles, polygons or masks."""

import base64
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.documents import is_set, number, numbers, reading
from picking_perception.core.errors import InputError
from picking_perception.datasets.folder import Folder, labelled_image
from picking_perception.datasets.labelled import Instance, LabelledImage, class_name
from picking_perception.sources.images import unpack_image

_BOXES = ("rectangle", "mask", "rotation", "oriented_rectangle")
_IGNORING_FLAGS = ("difficult", "ignore", "iscrowd", "crowd")
_CIRCLE_POINTS = 32


def read_labelme(path: Path, content: dict[str, Any], folder: Folder) -> LabelledImage:
    # Shapes that share a group are the pieces of one fruit, split by a leaf or a branch.
    groups: dict[object, list[Instance]] = {}
    for index, shape in enumerate(content["shapes"] or ()):
        with reading(f"shape number {index + 1}"):
            piece, group = _instance(shape), shape.get("group_id")
            key = index if group in (None, "") else (piece.label, piece.crowd, str(group))
            groups.setdefault(key, []).append(piece)
    width, height = (int(number(content.get(k) or 0, k)) for k in ("imageWidth", "imageHeight"))
    stated = "" if folder.has_image(path.stem) else content.get("imagePath", "")
    tags = {name: str(value).lower() for name, value in (content.get("flags") or {}).items()}
    instances = map(_joined, groups.values())
    return labelled_image(folder.image_for(path, stated), list(instances), (width, height), tags)


def _instance(shape: dict[str, Any]) -> Instance:
    kind, label = (
        str(shape.get("shape_type") or "polygon").strip().lower(),
        class_name(shape["label"]),
    )
    flat = numbers(shape["points"], "points", *[4] * (kind == "circle"))
    if not flat or len(flat) % 2:
        raise InputError("points must be pairs of x and y")
    points = np.reshape(flat, (-1, 2))
    if kind == "circle":
        angles = np.linspace(0, 2 * np.pi, _CIRCLE_POINTS, endpoint=False)
        radius = np.linalg.norm(points[1] - points[0])
        points = points[0] + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    elif kind in _BOXES:
        points = np.array([points.min(axis=0), points.max(axis=0)])
    elif kind != "polygon":
        raise InputError(f"'{label}' is a {kind}; use a rectangle, circle, polygon or mask")
    instance = Instance.from_polygon(label, points)
    flags = shape | (shape.get("flags") or {})
    outline = _traced(shape["mask"], points[0]) if shape.get("mask") else instance.outline
    crowd = any(is_set(flags.get(name)) for name in _IGNORING_FLAGS)
    return replace(instance, outline=outline, crowd=crowd)


def _traced(encoded: str, corner: Floats) -> list[list[float]] | None:
    """The polygons round a mask, which is stored as a PNG of its own box."""
    pixels = (unpack_image(memoryview(base64.b64decode(encoded)))[..., 0] > 0).astype(np.uint8)
    contours, _ = cv2.findContours(pixels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    polygons = [(each[:, 0] + corner + 0.5).ravel().tolist() for each in contours if len(each) > 2]
    return polygons or None


def _joined(pieces: list[Instance]) -> Instance:
    corners = np.reshape([piece.box for piece in pieces], (-1, 2))
    outline = [polygon for piece in pieces for polygon in piece.outline or ()]
    return replace(pieces[0], box=Instance.from_polygon("", corners).box, outline=outline or None)
