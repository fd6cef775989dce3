"""The COCO results list that `detect --coco` writes, taken as labels."""

import logging
from pathlib import Path
from typing import Any

from picking_perception.core.errors import InputError
from picking_perception.datasets.coco import read_coco
from picking_perception.datasets.folder import Folder
from picking_perception.datasets.labelled import MODEL_LABELLED, ORIGIN_TAG, Labels

_log = logging.getLogger(__name__)


def is_results(content: Any) -> bool:
    """Other tools' lists name no image and no class, so they cannot serve."""
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and {"file_name", "label", "bbox"} <= first.keys()


def read_results(path: Path, entries: list[dict[str, Any]], folder: Folder) -> Labels:
    if video := next((entry["file_name"] for entry in entries if "frame" in entry), None):
        raise InputError(
            f"it has boxes in the video {video}, whose frames are no image files: "
            "give the video to `label`, or run `detect` on photos alone"
        )
    files = dict.fromkeys(entry["file_name"] for entry in entries)
    by_class = sorted(entries, key=lambda entry: entry.get("category_id", 0))
    content = {
        "images": [{"id": name, "file_name": name, ORIGIN_TAG: MODEL_LABELLED} for name in files],
        "categories": [{"id": entry["label"], "name": entry["label"]} for entry in by_class],
        "annotations": [
            entry | {"image_id": entry["file_name"], "category_id": entry["label"]}
            for entry in entries
        ],
    }
    _log.warning("%s lists no photo in which nothing was found, so those are left out", path)
    return read_coco(path, content, folder)
