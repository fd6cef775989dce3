"""Outlines and masks in the run-length form of pycocotools."""

from typing import Any

import cv2
import numpy as np

from picking_perception.arrays import Bools, Floats


def run_lengths(outline: Any, width: int, height: int) -> Any:
    """Any COCO segmentation as one compressed run-length mask."""
    from pycocotools import mask

    if isinstance(outline, list):
        return mask.merge(mask.frPyObjects(outline, height, width))
    if isinstance(outline["counts"], list):
        return mask.frPyObjects(outline, height, width)
    return outline


def detected_run_lengths(grid: Bools, box: Floats, width: int, height: int) -> dict[str, Any]:
    """A detection's mask, which is a grid over its box, as a COCO segmentation of the image."""
    from pycocotools import mask

    x1, y1, x2, y2 = np.rint(box).astype(int).tolist()
    whole = np.zeros((height, width), np.uint8, order="F")
    if x2 > x1 and y2 > y1:
        whole[y1:y2, x1:x2] = cv2.resize(grid.astype(np.float32), (x2 - x1, y2 - y1)) > 0.5
    return {"size": [height, width], "counts": mask.encode(whole)["counts"].decode()}
