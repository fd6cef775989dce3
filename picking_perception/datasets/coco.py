"""COCO: one JSON file for many images, with boxes, polygons or run-length masks."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from picking_perception.core.errors import InputError
from picking_perception.datasets.folder import Folder, labelled_image
from picking_perception.datasets.labelled import Instance, Labels
from picking_perception.datasets.masks import run_lengths

_NOT_TAGS = {
    "id",
    "file_name",
    "width",
    "height",
    "license",
    "coco_url",
    "flickr_url",
    "date_captured",
}


def read_coco(path: Path, content: dict[str, Any], folder: Folder) -> Labels:
    # Some tools write an id as a number in one place and as text in another.
    names = {str(entry["id"]): str(entry["name"] or "").strip() for entry in content["categories"]}
    entries = {str(entry["id"]): entry for entry in content["images"]}
    if len(entries) < len(content["images"]):
        raise InputError("two images have the same id")
    instances = defaultdict(list)
    for annotation in content["annotations"]:
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if image not in entries or category not in names:
            raise InputError(f"an annotation's image {image} or category {category} is not listed")
        instances[image].append(_instance(annotation, names[category]))
    images = [
        labelled_image(
            folder.image_for(path, entry["file_name"]),
            instances[key],
            (int(entry.get("width") or 0), int(entry.get("height") or 0)),
            {k: str(v) for k, v in entry.items() if k not in _NOT_TAGS and np.isscalar(v)},
        )
        for key, entry in entries.items()
    ]
    about = content.get("info") or {}
    credit = "; ".join(str(about[k]) for k in ("description", "contributor") if about.get(k))
    return Labels(images, list(names.values()), credit)


def _instance(annotation: dict[str, Any], label: str) -> Instance:
    outline = annotation.get("segmentation") or None
    if isinstance(outline, list):
        outline = [polygon for polygon in outline if len(polygon) >= 6] or None
    crowd = bool(int(annotation.get("iscrowd") or 0))
    if annotation.get("bbox") or outline is None:
        x, y, width, height = map(float, annotation["bbox"])
    elif isinstance(outline, list):
        box = Instance.from_polygon(label, np.concatenate(outline).reshape(-1, 2)).box
        return Instance(label, box, outline, crowd)
    else:
        from pycocotools.mask import toBbox

        x, y, width, height = toBbox(run_lengths(outline, *outline["size"][::-1])).tolist()
    return Instance(label, (x, y, x + width, y + height), outline, crowd)
