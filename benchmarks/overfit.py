"""Can each paper's system learn two photos by heart, as its exported graph scores them?

    python benchmarks/overfit.py DATA OUT [TRAIN'S OPTIONS]

A system that cannot has a fault in its loss, its decoding or its export, which a short schedule
on a whole set would hide. DATA is a COCO set. The two photos both train and validate.
"""

import json
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

PHOTOS, ENOUGH_CLASSES = 2, 3


def write_small_set(data, out):
    """Photos with several classes, and no object so small that a small input would lose it."""
    coco = json.loads((data / "train.json").read_bytes())
    by_photo = defaultdict(list)
    for entry in coco["annotations"]:
        by_photo[entry["image_id"]].append(entry)

    def merit(number):
        classes = {entry["category_id"] for entry in by_photo[number]}
        return min(len(classes), ENOUGH_CLASSES), min(max(e["bbox"][2:]) for e in by_photo[number])

    chosen = sorted(by_photo, key=merit)[-PHOTOS:]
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
