"""Can each paper's system learn two photos by heart, as its exported graph scores them?

    python benchmarks/overfit.py DATA OUT [TRAIN'S OPTIONS]

A system that cannot has a fault in its loss, its decoding or its export, which a short schedule
on a whole set would hide. DATA is a COCO set. The two photos both train and validate.
"""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

PHOTOS = 2


def write_small_set(data, out):
    """Of the photos that hold every class, those with the fewest objects, which are the largest."""
    coco = json.loads((data / "train.json").read_bytes())
    objects = Counter(entry["image_id"] for entry in coco["annotations"])
    kinds = Counter(n for n, _ in {(e["image_id"], e["category_id"]) for e in coco["annotations"]})
    chosen = sorted(objects, key=lambda number: (-kinds[number], objects[number]))[:PHOTOS]
    coco["images"] = [image for image in coco["images"] if image["id"] in chosen]
    coco["annotations"] = [entry for entry in coco["annotations"] if entry["image_id"] in chosen]
    (out / "images").mkdir(parents=True, exist_ok=True)
    for image in coco["images"]:
        shutil.copy(data / image["file_name"], out / "images")
    for split in ("train", "val"):
        (out / f"{split}.json").write_text(json.dumps(coco))


if __name__ == "__main__":
    data, out, *options = sys.argv[1:]
    write_small_set(Path(data), Path(out) / "data")
    command = ["picking-perception", "train", f"{out}/data", "--out", f"{out}/model", *options]
    sys.exit(subprocess.run(command, check=False).returncode)
