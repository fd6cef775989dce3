"""Makes the data of `apple-yolov3`: the orchard as it is labelled, and `apple`'s mix to match.

    python recipes/apple/loosen.py DATA/apple MIX OUT [EVERY]

The mix's boxes are tight and the orchard's are loose, so the mix's are widened. A model that is
trained on the result needs that factor as `box_looseness` in its model.yaml.
With EVERY, only one in so many of the mix's images is taken.
"""

import json
import shutil
import sys
from pathlib import Path

LOOSENESS = 1.12
"""The orchard's boxes, over the boxes of the outlines in them."""


def copy_labels(source, out, name, growth=1, every=1):
    coco = json.loads(source.read_bytes())
    coco["images"] = coco["images"][::every]
    taken = {image["id"] for image in coco["images"]}
    coco["annotations"] = [entry for entry in coco["annotations"] if entry["image_id"] in taken]
    for image in coco["images"]:
        shutil.copy(source.parent / image["file_name"], out / "images")
        image.pop("scene_map", None)
    for entry in coco["annotations"]:
        x, y, width, height = entry["bbox"]
        wider, taller = width * growth, height * growth
        entry["bbox"] = [x - (wider - width) / 2, y - (taller - height) / 2, wider, taller]
        entry.pop("segmentation", None)
    (out / name).write_text(json.dumps(coco))


def main(orchard, mix, out, every=1):
    (out / "images").mkdir(parents=True)
    copy_labels(orchard / "train.json", out, "train-orchard.json")
    copy_labels(orchard / "val.json", out, "val.json")
    for part in mix.glob("train-*.json"):
        copy_labels(part, out, part.name, LOOSENESS, every)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), *map(int, sys.argv[4:]))
