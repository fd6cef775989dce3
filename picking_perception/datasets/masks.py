"""Outlines and masks in the run-length form of pycocotools."""

import math
from typing import Any

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats
from picking_perception.core.errors import InputError
from picking_perception.datasets.labelled import Instance

_POLYGON_ERROR = 0.7
"""In cells of a mask's grid."""
_LEAST_PART = 0.02
"""Of the box. A smaller patch of mask is a speck."""
_ANGLES = np.linspace(0, math.tau, 16, endpoint=False)
_ELLIPSE = (1 + np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])) / 2


def run_lengths(outline: Any, width: int, height: int) -> Any:
    """Any COCO segmentation as one compressed run-length mask."""
    from pycocotools import mask

    if isinstance(outline, list):
        return mask.merge(mask.frPyObjects(outline, height, width))
    if isinstance(outline["counts"], list):
        return mask.frPyObjects(outline, height, width)
    return outline


def outline_grid(instance: Instance, width: int, height: int, side: int) -> Array:
    """How much of each cell of a grid over the instance's box its outline covers, from 0 to 255."""
    from pycocotools import mask

    whole = mask.decode(run_lengths(instance.outline, width, height))
    if whole.shape != (height, width):
        raise InputError(f"a mask of {whole.shape[::-1]} lies on an image of {(width, height)}")
    x1, y1, x2, y2 = instance.box
    part = whole[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] * np.uint8(255)
    return np.asarray(cv2.resize(part, (side, side), interpolation=cv2.INTER_AREA))


def detected_run_lengths(grid: Bools, box: Floats, width: int, height: int) -> dict[str, Any]:
    """A detection's mask, which is a grid over its box, as a COCO segmentation of the image."""
    from pycocotools import mask

    x1, y1, x2, y2 = np.rint(box).astype(int).tolist()
    places = np.zeros(0, np.int64)
    if x2 > x1 and y2 > y1:
        part = cv2.resize(grid.astype(np.float32), (x2 - x1, y2 - y1)) > 0.5
        columns, rows = np.nonzero(np.diff(part, axis=0, prepend=False, append=False).T)
        # Runs go down the image's columns. Two changes at one place, where it wraps, are none.
        places, changes = np.unique((x1 + columns) * height + y1 + rows, return_counts=True)
        places = places[(changes == 1) & (places < width * height)]
    counts = np.diff(places, prepend=0, append=width * height).tolist()
    runs = mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return {"size": [height, width], "counts": runs["counts"].decode()}


def detected_polygons(grid: Bools, box: Floats) -> list[list[float]]:
    """The same as polygons, which labelling tools let one edit. An empty mask gives an ellipse."""
    side = len(grid)
    found = cv2.findContours(grid.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    parts = [cv2.approxPolyDP(part, _POLYGON_ERROR, True)[:, 0] for part in found]
    # Contours run through the middles of the outermost cells, which stand for the box's edges.
    shares = [p / (side - 1) for p in parts if cv2.contourArea(p) > _LEAST_PART * side**2]
    points = (box[:2] + part * (box[2:] - box[:2]) for part in shares or [_ELLIPSE])
    return [part.round(2).ravel().tolist() for part in points]


def outline_area(outline: Any, width: int, height: int) -> int:
    from pycocotools import mask

    return int(mask.area(run_lengths(outline, width, height)))
