"""COCO: one JSON file for many images, with boxes, polygons or run-length masks."""

import logging
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from picking_perception.core.documents import is_set, number, numbers, reading
from picking_perception.core.errors import InputError
from picking_perception.datasets.about import About, listed
from picking_perception.datasets.folder import Folder, labelled_image
from picking_perception.datasets.labelled import Instance, Labels, class_name
from picking_perception.datasets.masks import run_lengths
from picking_perception.detection.card import SHAPES, is_diameter_range

OWN_INFO, OWN_FORMAT = "picking_perception", 1
"""The key in `info` under which `label` states the crop, and the version of what it holds."""
_NOT_TAGS = {
    "id",
    "file_name",
    "width",
    "height",
    "license",
    "coco_url",
    "flickr_url",
    "date_captured",
    "uncertainty",
}
_CORNERS, _CORNER_AND_SIZE = 0, 1
"""Detectron2's values of `bbox_mode`."""
_LARGEST_SHARE = 1.5
_log = logging.getLogger(__name__)


def is_coco(content: Any) -> bool:
    """Whether it labels objects, unlike COCO's files of captions, of panoptic maps or of images."""
    if not isinstance(content, dict) or not {"images", "annotations"} <= content.keys():
        return False
    entries = content["annotations"] if isinstance(content["annotations"], list) else []
    if not entries:
        return bool(content.get("categories"))
    return any(isinstance(e, dict) and {"bbox", "segmentation"} & e.keys() for e in entries)


def read_coco(path: Path, content: dict[str, Any], folder: Folder) -> Labels:
    names = {key: class_name(e["name"]) for key, e in _by_id(content, "categories").items()}
    entries, instances = _by_id(content, "images"), defaultdict(list)
    for place, annotation in enumerate(content["annotations"], start=1):
        with reading(f"annotation number {place}"):
            image, category = _id(annotation["image_id"]), _id(annotation["category_id"])
            if image not in entries or category not in names:
                raise InputError(f"its image_id {image} or category_id {category} is not listed")
            instances[image].append(_instance(annotation, names[category]))
    everything = [instance for own in instances.values() for instance in own]
    if everything and all(max(instance.box) <= _LARGEST_SHARE for instance in everything):
        raise InputError("each bbox is in shares of the image: COCO's are in pixels")
    if crowds := sum(instance.crowd for instance in everything):
        _log.warning(
            "%s: %d of %d objects have iscrowd or ignore set, so are neither learnt nor scored",
            *(path, crowds, len(everything)),
        )
    images = []
    for key, entry in entries.items():
        with reading(f"image {key}"):
            width, height = (int(number(entry.get(k) or 0, k)) for k in ("width", "height"))
            tags = {k: str(v) for k, v in entry.items() if k not in _NOT_TAGS and np.isscalar(v)}
            file = folder.image_for(path, entry["file_name"])
            images.append(labelled_image(file, instances[key], (width, height), tags))
    return Labels(path, images, list(names.values()), _about(content), lists_images=True)


def _about(content: dict[str, Any]) -> About:
    info = content["info"] if isinstance(content.get("info"), dict) else {}
    with reading(f"info, {OWN_INFO}"):
        own = info.get(OWN_INFO, {"format": OWN_FORMAT})
        if own["format"] != OWN_FORMAT:
            raise InputError(
                f"its format is {own['format']!r}, and this release reads {OWN_FORMAT}: upgrade"
            )
        widths = numbers(own.get("diameter_range") or [], "diameter_range")
        if widths and not is_diameter_range(widths):
            raise InputError("diameter_range must be the smallest and largest width, in metres")
        if own.get("shape") not in (None, *SHAPES):
            raise InputError(f"shape must be one of {', '.join(SHAPES)}, not {own['shape']!r}")
    return About(
        credit=listed(map(info.get, ("description", "contributor"))),
        licence=listed([*_licences(content), *map(info.get, ("license", "licence"))]),
        shape=own.get("shape"),
        diameter_range=tuple(widths),
    )


def _licences(content: dict[str, Any]) -> list[Any]:
    """Those that the images name. Where they name none, all that are listed."""
    stated = content.get("licenses")
    entries = [
        entry if isinstance(entry, dict) else {"name": entry}
        for entry in (stated if isinstance(stated, list) else [stated])
    ]
    named = {_id(image["license"]) for image in content["images"] if "license" in image}
    used = [entry for entry in entries if _id(entry.get("id")) in named] or entries
    return [entry.get("name") or entry.get("url") for entry in used]


def _id(value: Any) -> str:
    """Some tools write an id as a number in one place, and as text or a float in another."""
    return str(value).strip().removesuffix(".0")


def _by_id(content: dict[str, Any], field: str) -> dict[str, dict[str, Any]]:
    stated, entries = content[field], dict[str, dict[str, Any]]()
    with reading(field):
        for entry in stated:
            if entries.setdefault(_id(entry["id"]), entry) != entry:
                raise InputError(f"two have the same id, {entry['id']}")
    return entries


def _instance(annotation: dict[str, Any], label: str) -> Instance:
    outline = _outline(annotation.get("segmentation"))
    stated = annotation.get("attributes")
    attributes = stated if isinstance(stated, dict) else {}
    # CVAT, known by its attribute `occluded`, sets iscrowd on every mask that is drawn by brush.
    is_brushed = isinstance(outline, dict) and "occluded" in attributes
    flags = [annotation.get("ignore"), *map(attributes.get, ("is_crowd", "ignore", "difficult"))]
    crowd = any(map(is_set, flags)) or (is_set(annotation.get("iscrowd")) and not is_brushed)
    instance = Instance(label, _box(annotation, outline), outline, crowd)
    degrees = number(attributes.get("rotation") or annotation.get("rotation") or 0, "rotation")
    return instance if outline else instance.rotated(math.radians(degrees))  # Outlines are turned.


def _outline(segmentation: Any) -> Any:
    if isinstance(segmentation, dict) and segmentation:
        counts, (height, width) = segmentation["counts"], numbers(segmentation["size"], "size", 2)
        if not isinstance(counts, str) and sum(numbers(counts, "counts")) != height * width:
            raise InputError("its mask's counts do not add up to its size: export it again")
        return segmentation
    if not segmentation:
        return None
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    flat = [numbers(polygon, "segmentation") for polygon in polygons]
    if any(len(polygon) % 2 for polygon in flat):
        raise InputError("its segmentation has an x with no y")
    return [polygon for polygon in flat if len(polygon) >= 6] or None


def _box(annotation: dict[str, Any], outline: Any) -> tuple[float, float, float, float]:
    if annotation.get("bbox") or outline is None:
        x, y, width, height = numbers(annotation["bbox"], "bbox", 4)
        mode = annotation.get("bbox_mode", _CORNER_AND_SIZE)
        if mode == _CORNERS:
            return x, y, width, height
        if mode != _CORNER_AND_SIZE:
            raise InputError(f"bbox_mode {mode!r} is not read: export x, y, width and height")
    elif isinstance(outline, list):
        return Instance.from_polygon("", np.concatenate(outline).reshape(-1, 2)).box
    else:
        from pycocotools.mask import toBbox

        x, y, width, height = toBbox(run_lengths(outline, *outline["size"][::-1])).tolist()
    return x, y, x + width, y + height
