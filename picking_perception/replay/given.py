"""Boxes from a COCO results list, in place of the model's."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from picking_perception.core.detections import Detections
from picking_perception.core.documents import read_json, reading
from picking_perception.core.errors import InputError

MAX_FILE_BYTES = 2**30


def read_detections(path: Path, labels: tuple[str, ...]) -> dict[int, Detections]:
    """The boxes of each frame that has any, by the frame's index."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    with reading(path):
        entries = read_json(path)
    if not isinstance(entries, list):
        raise InputError(f"{path} must hold a COCO results list: [{{image_id, category_id, bbox}}]")
    rows = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        try:
            index, row = _parse(entry, labels)
        except KeyError as error:
            raise InputError(f"{path}, entry {number}: it lacks {error}") from None
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{path}, entry {number}: {error}") from None
        rows[index].append(row)
    tables = {index: np.array(boxes) for index, boxes in rows.items()}
    return {
        index: Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64), given=True)
        for index, table in tables.items()
    }


def _parse(entry: Any, labels: tuple[str, ...]) -> tuple[int, tuple[float, ...]]:
    if not isinstance(entry, dict):
        raise ValueError("expected an object with image_id, category_id and bbox")
    index, category, box = entry["image_id"], entry["category_id"], entry["bbox"]
    score = entry.get("score", 1.0)
    if not _is_number(index) or index < 0 or index % 1:
        raise ValueError(f"image_id must be the colour frame's index from 0, not {index!r}")
    if not _is_number(category) or category not in range(1, len(labels) + 1):
        classes = ", ".join(f"{number} ({label})" for number, label in enumerate(labels, 1))
        raise ValueError(f"category_id must be a class of the model, {classes}, not {category!r}")
    if not (isinstance(box, list) and len(box) == 4 and all(map(_is_number, box))):
        raise ValueError(f"bbox must be four numbers [x, y, width, height], not {box!r}")
    x, y, width, height = box
    if min(width, height) < 0:
        raise ValueError(f"bbox has a negative width or height: {box!r}")
    if not _is_number(score) or not 0 <= score <= 1:
        raise ValueError(f"score must be from 0 to 1, not {score!r}")
    return int(index), (x, y, x + width, y + height, float(score), category - 1)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
