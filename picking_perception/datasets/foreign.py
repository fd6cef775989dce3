"""Naming the label formats that are not read, so that a refusal can say what to export."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from picking_perception.core.documents import read_json, read_xml, reading
from picking_perception.core.errors import InputError

LABEL_SUFFIXES = (".json", ".xml", ".csv", ".ndjson", ".jsonl", ".tfrecord", ".zip")
_EXPORT = "export the labels as COCO, YOLO, Pascal VOC or LabelMe"
_BY_KEYS = {
    ("_via_img_metadata",): "a VGG Image Annotator project",
    ("filename", "regions"): "a VGG Image Annotator export",
    ("asset", "regions"): "a VoTT export",
    ("assets", "tags"): "a VoTT export",
    ("objects", "size"): "a Supervisely export",
    ("items", "categories"): "a Datumaro export",
    ("data", "annotations"): "Label Studio's own JSON",
    ("annotation_id", "annotator"): "Label Studio's JSON-MIN",
    ("image", "annotations"): "a Create ML export",
    ("item", "annotations"): "a V7 Darwin export",
    ("image_id", "bbox"): "a list of COCO results, with no images or categories",
    ("image_id", "caption"): "a COCO file of captions",
    ("image_id", "segments_info"): "a COCO panoptic file",
    ("image_id", "keypoints"): "a COCO file of keypoints with no boxes",
    ("images",): "a list of images with no annotations",
}
"""Keys that the file has, or its first entry, or its first annotation."""
_BY_ROOT = {"annotations": "CVAT's own XML", "dataset": "dlib's XML"}
_BY_SUFFIX = {
    ".csv": "a table",
    ".tfrecord": "a TFRecord file",
    **dict.fromkeys((".ndjson", ".jsonl"), "JSON lines, such as Labelbox writes"),
}


def foreign_cause(path: Path) -> str | None:
    """What the file is and what to do, if that can be told."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return f"{path} is an archive: unpack it, and give the folder"
    kind = _BY_SUFFIX.get(suffix)
    with suppress(InputError), reading(path):
        if suffix == ".xml":
            kind = _BY_ROOT.get(read_xml(path).tag)
        elif suffix == ".json":
            kind = _json_kind(read_json(path))
    return kind and f"{path} is {kind}, which is not read: {_EXPORT}"


def _json_kind(content: Any) -> str | None:
    inner = content.get("annotations") if isinstance(content, dict) else None
    parts = [part for part in (content, _first(content), _first(inner)) if isinstance(part, dict)]
    fitting = (kind for keys, kind in _BY_KEYS.items() for p in parts if p.keys() >= set(keys))
    return next(fitting, None)


def _first(content: Any) -> Any:
    items = content.values() if isinstance(content, dict) else content
    return next(iter(items), None) if isinstance(content, dict | list) else None
