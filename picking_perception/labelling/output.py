"""Writing proposed labels as a COCO data set, with the lists that a person corrects it by."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from picking_perception.datasets.about import About
from picking_perception.datasets.coco import OWN_FORMAT, OWN_INFO
from picking_perception.datasets.labelled import (
    MODEL_LABELLED,
    ORIGIN_TAG,
    Instance,
    LabelledImage,
)
from picking_perception.datasets.masks import outline_area
from picking_perception.reporting.tables import csv_rows

ANNOTATIONS_FILE, REVIEW_FILE, SKIPPED_FILE = "annotations.json", "review.csv", "skipped.csv"


@dataclass(frozen=True)
class Proposal:
    name: str
    """The image's path below the data set's folder."""
    image: LabelledImage
    scores: Sequence[float]
    """One for each instance."""
    uncertainty: float


def write_data_set(
    proposals: Sequence[Proposal],
    classes: Sequence[str],
    about: About,
    duplicates: Mapping[str, str],
    folder: Path,
) -> None:
    """The images are in `folder` already, and are listed in the order given."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, proposal in enumerate(proposals, start=1):
        image = proposal.image
        entry = {"id": number, "file_name": proposal.name, "uncertainty": proposal.uncertainty}
        entry |= {ORIGIN_TAG: MODEL_LABELLED} if image.is_model_labelled else {}
        images.append(entry | {"width": image.width, "height": image.height})
        for instance, score in zip(image.instances, proposal.scores, strict=True):
            ids = {"id": len(annotations) + 1, "image_id": number}
            ids["category_id"] = classes.index(instance.label) + 1
            annotations.append(ids | _geometry(instance, image) | {"score": round(score, 3)})
    crop = {"format": OWN_FORMAT, "shape": about.shape, "diameter_range": about.diameter_range}
    content = {
        "info": {"description": about.credit, OWN_INFO: crop},
        "licenses": [{"id": 1, "name": about.licence, "url": ""}] if about.licence else [],
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, start=1)],
        "images": images,
        "annotations": annotations,
    }
    (folder / ANNOTATIONS_FILE).write_text(json.dumps(content) + "\n")
    with csv_rows(folder / REVIEW_FILE) as add:
        add(["file_name", "objects", "uncertainty"])
        for proposal in proposals:
            add([proposal.name, len(proposal.scores), proposal.uncertainty])
    if duplicates:
        with csv_rows(folder / SKIPPED_FILE) as add:
            for row in [("picture", "repeats"), *duplicates.items()]:
                add(row)


def _geometry(instance: Instance, image: LabelledImage) -> dict[str, Any]:
    x1, y1, x2, y2 = (round(value, 2) for value in instance.box)
    width, height, outline = round(x2 - x1, 2), round(y2 - y1, 2), instance.outline
    return {
        "bbox": [x1, y1, width, height],
        "segmentation": outline or [],
        "area": outline_area(outline, image.width, image.height) if outline else width * height,
        "iscrowd": int(instance.crowd),
    }
