"""Derives four of the Rosa roxburghii paper's 11 classes from Laboro Tomato's outlines.

    python recipes/stand_ins/rosa.py DATA/tomato OUT

A name gives the number of touching fruit (1g, 2g, or ng for more), whether all are ripe (1cs or
0cs), and whether leaves or branches hide them (yes or not). One box holds a whole group.
The other seven classes would each have five validation examples or fewer. So hidden fruit are
merged with those in clear view, and ripe groups with unripe groups.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from coco_set import write_split

DESCRIPTION = "Laboro Tomato (Laboro.AI, CC BY-NC-SA 4.0), with derived Rosa roxburghii classes"
CLASSES = ["1g0csnot", "1g1csnot", "2g0csnot", "ng0csnot"]
TOUCHING_GAP = 5


def derived_objects(annotations, ripe_id, shape):
    outlines = [
        [np.rint(p).astype(np.int32).reshape(-1, 2) for p in annotation["segmentation"]]
        for annotation in annotations
    ]
    joined = np.zeros(shape, np.uint8)
    for polygons in outlines:
        cv2.fillPoly(joined, polygons, 1)
        # A fruit that a stem cuts in two is still one fruit.
        cv2.polylines(joined, [np.concatenate(polygons)], True, 1, TOUCHING_GAP)
    regions = cv2.connectedComponents(joined)[1]
    groups = {}
    for annotation, polygons in zip(annotations, outlines, strict=True):
        x, y = np.minimum(polygons[0][0], (shape[1] - 1, shape[0] - 1))
        groups.setdefault(regions[y, x], []).append((annotation, polygons))
    for members in groups.values():
        ripe = len(members) == 1 and members[0][0]["category_id"] == ripe_id
        points = np.concatenate([polygon for _, polygons in members for polygon in polygons])
        yield f"{'12n'[min(len(members), 3) - 1]}g{ripe:d}csnot", cv2.boundingRect(points)


def main(data, out):
    for split in ("train", "val"):
        coco = json.loads((data / f"{split}.json").read_bytes())
        ripe_id = next(c["id"] for c in coco["categories"] if c["name"] == "fully_ripened")
        labelled = []
        for image in coco["images"]:
            shape = image["height"], image["width"]
            own = [a for a in coco["annotations"] if a["image_id"] == image["id"]]
            labelled.append(
                (data / image["file_name"], shape, derived_objects(own, ripe_id, shape))
            )
        write_split(out, split, CLASSES, DESCRIPTION, labelled)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
