"""The real photos that the apple model learns from, and where each one's labels are cached."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from picking_perception.datasets.load import load_data_set


@dataclass(frozen=True)
class Photo:
    source: str
    """The data set's folder."""
    path: Path
    boxes: np.ndarray
    """Its makers' boxes."""
    labels: tuple[str, ...]
    mapped: bool
    """Whether a teacher draws its scene map. That is slow, so only some orchard tiles get one."""

    def cached(self, work, kind, suffix):
        (work / kind).mkdir(parents=True, exist_ok=True)
        return work / kind / f"{self.source}-{self.path.stem}{suffix}"


def _labelled(data, source, labels_file, mapped_every, kept_every=1):
    images = load_data_set(data / source / labels_file).train
    return [
        Photo(source, i.path, i.boxes, tuple(x.label for x in i.instances), n % mapped_every == 0)
        for n, i in enumerate(sorted(images, key=lambda image: image.path)[::kept_every])
    ]


def training_photos(data):
    """No validation photo is among them, and none of `apple-d435` or `apple-rgbd`."""
    cherries = sorted((data / "cherry").glob("*.jpg"))[::20]
    return [
        *_labelled(data, "web-fruit", "train.json", 1),
        *_labelled(data, "apple", "train.json", 3),
        *_labelled(data, "pear", "data.yaml", 2, kept_every=3),
        *_labelled(data, "tomato-indoor", "train.json", 1, kept_every=2),
        *_labelled(data, "wheat", "train.json", 1),
        *(Photo("cherry", path, np.empty((0, 4)), (), True) for path in cherries),
    ]


def leafy_names(data):
    """The web photos that show foliage."""
    images = json.loads((data / "web-fruit/train.json").read_bytes())["images"]
    return {Path(image["file_name"]).name for image in images if image["leafy"]}
