"""Labels for a scene map: a grey PNG for each image, in which each pixel holds a Material."""

import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.core.errors import InputError
from picking_perception.datasets.labelled import LabelledImage
from picking_perception.sources.images import read_image

SCENE_TAG = "scene_map"
"""The key in a COCO image's entry that names its map, from the image's own folder."""
UNBOXED_FRUIT = 5
"""Fruit that may be the crop but have no box: finding them is neither right nor wrong."""
OTHER_FRUIT = 6
"""Fruit that are known not to be the crop."""
UNKNOWN = 255


def read_scene_map(labelled: LabelledImage) -> Array:
    """An image that has no map gives a single UNKNOWN pixel."""
    if SCENE_TAG not in labelled.tags:
        return np.full((1, 1), UNKNOWN, np.uint8)
    path = labelled.path.parent / labelled.tags[SCENE_TAG]
    labels = read_image(path)[..., 0].copy()
    if ((labels > OTHER_FRUIT) & (labels != UNKNOWN)).any():
        raise InputError(
            f"{path} is no scene map: its values must be 0 to {OTHER_FRUIT}, or {UNKNOWN}"
        )
    return labels
