"""Turns `label`'s outlines of tomatoes into three classes of ripeness, with tight boxes.

    python recipes/tomato/ripeness.py LABELLED DATA/tomato-indoor

It writes LABELLED-ripeness. A tomato is `green` if under 30% of it has turned, and
`fully_ripened` if most of it is red. Lamps make green fruit look pink, so tomato-indoor's own
labels say which of its fruit are green. All the result is model-labelled.
"""

import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from picking_perception.core.detections import box_iou
from picking_perception.datasets.labelled import MODEL_LABELLED, ORIGIN_TAG
from picking_perception.datasets.load import load_data_set

CLASSES = ("green", "half_ripened", "fully_ripened")
TURNING_HUE, RED_HUE = 42, 14
"""Degrees, below which skin has begun to turn, and is red."""
TURNED_SHARE, RED_SHARE = 0.3, 0.55
"""An outline takes in the calyx and some leaf, so even a ripe fruit's is not all red."""
LEAST_SATURATION = 70
"""Of 255. Paler pixels are highlights."""
LEAST_SIDE = 24
"""Pixels. Smaller fruit are in another row, which an arm does not pick."""


def ripeness(pixels):
    hue, saturation, _ = pixels.T
    hue = (2.0 * hue[saturation >= min(LEAST_SATURATION, np.median(saturation))] + 60) % 360 - 60
    if np.mean(hue < TURNING_HUE) < TURNED_SHARE:
        return "green"
    return "fully_ripened" if np.mean(hue < RED_HUE) >= RED_SHARE else "half_ripened"


def relabelled(entry, hsv, green_boxes):
    polygons = [np.rint(p).astype(np.int32).reshape(-1, 2) for p in entry["segmentation"]]
    mask = cv2.fillPoly(np.zeros(hsv.shape[:2], np.uint8), polygons, 1)
    x, y, width, height = cv2.boundingRect(mask)
    if max(width, height) < LEAST_SIDE:
        return None
    core = cv2.erode(mask, np.ones((3, 3), np.uint8), iterations=max(min(width, height) // 10, 1))
    is_green = (box_iou(np.array([[x, y, x + width, y + height]], float), green_boxes) > 0.5).any()
    label = "green" if is_green else ripeness(hsv[(core if core.any() else mask) > 0])
    return entry | {"bbox": [x, y, width, height], "category_id": CLASSES.index(label) + 1}


def main(labelled, indoor):
    coco = json.loads((labelled / "annotations.json").read_bytes())
    green = {
        image.path.name: image.boxes[[each.label == "green" for each in image.instances]]
        for image in load_data_set(indoor).train
    }
    out, entries = labelled.with_name(f"{labelled.name}-ripeness"), []
    shutil.copytree(labelled, out, ignore=shutil.ignore_patterns("*.csv"))
    for image in coco["images"]:
        path = labelled / image["file_name"]
        hsv = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2HSV)
        own = (e for e in coco["annotations"] if e["image_id"] == image["id"] and e["segmentation"])
        entries += [relabelled(e, hsv, green.get(path.name, np.empty((0, 4)))) for e in own]
        image[ORIGIN_TAG] = MODEL_LABELLED
    coco["annotations"] = [*filter(None, entries)]
    coco["categories"] = [{"id": n, "name": name} for n, name in enumerate(CLASSES, start=1)]
    (out / "annotations.json").write_text(json.dumps(coco))
    print(Counter(CLASSES[entry["category_id"] - 1] for entry in coco["annotations"]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
