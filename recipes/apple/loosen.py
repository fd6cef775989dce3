"""Makes the data of `apple-yolov3`: the orchard as it is labelled, and `apple`'s mix to match.

    python recipes/apple/loosen.py DATA/apple MIX OUT

The mix's boxes are tight and the orchard's are loose, so the mix's are widened. A model that is
trained on the result needs that factor as `box_looseness` in its model.yaml.
"""

import json
import shutil
import sys
from pathlib import Path

LOOSENESS = 1.12
"""The orchard's boxes, over the boxes of the outlines in them."""


def copy_labels(source, out, name, growth):
    coco = json.loads(source.read_bytes())
    for image in coco["images"]:
        shutil.copy(source.parent / image["file_name"], out / "images")
        image.pop("scene_map", None)
    for entry in coco["annotations"]:
        x, y, width, height = entry["bbox"]
        wider, taller = width * growth, height * growth
        entry["bbox"] = [x - (wider - width) / 2, y - (taller - height) / 2, wider, taller]
        entry.pop("segmentation", None)
    (out / name).write_text(json.dumps(coco))


def main(orchard, mix, out):
    (out / "images").mkdir(parents=True)
    copy_labels(orchard / "train.json", out, "train-orchard.json", 1)
    copy_labels(orchard / "val.json", out, "val.json", 1)
    for part in mix.glob("train-*.json"):
        copy_labels(part, out, part.name, LOOSENESS)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
