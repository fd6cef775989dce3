"""Counts in large photos made from labelled images, against their labels and their own counts.

    python benchmarks/tiling.py DATA [--model M] [--set tile_size=N]

A mosaic holds validation images side by side, enlarged or not, so tile seams fall through fruit at
random. A close-up is one labelled fruit that stands clear of others, enlarged to 24 megapixels.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.detections import box_iou
from picking_perception.datasets.load import load_data_set
from picking_perception.detection.detector import Detector
from picking_perception.detection.tiling import plan_tiles
from picking_perception.reporting.text import text_table
from picking_perception.sources.images import read_image

PHOTO = (6000, 4000)
ZOOMS, CLOSE_UPS = (1, 2, 5), 10


def mosaic(images, zoom):
    """The photo, its labels, and the images in it."""
    cell = np.array([images[0].width, images[0].height]) * zoom
    across, down = np.maximum(np.rint(PHOTO / cell), 1).astype(int)
    photo, labels = np.empty((down * cell[1], across * cell[0], 3), np.uint8), []
    used = [images[n * 7 % len(images)] for n in range(across * down)]
    for n, image in enumerate(used):
        x, y = cell * (n % across, n // across)
        photo[y : y + cell[1], x : x + cell[0]] = cv2.resize(read_image(image.path), cell.tolist())
        labels.append(image.boxes * np.tile(cell / (image.width, image.height), 2) + (x, y, x, y))
    return photo, np.concatenate(labels), used


def matches(labels, boxes):
    """Which labels are found, and how many boxes repeat one."""
    overlaps = box_iou(labels, boxes)
    hits = overlaps.argmax(axis=0)[overlaps.max(axis=0) > 0.5]
    return np.isin(np.arange(len(labels)), hits), len(hits) - len(set(hits))


def on_seams(labels, photo, detector, tile_size):
    """Whether the edge of a smallest tile passes through each label."""
    tiles = plan_tiles(photo.shape[1::-1], detector.model, tile_size)
    edges = np.array([tile.box for tile in tiles if not tile.fruit_sizes[0]]).reshape(-1, 2)
    return ((labels[:, None, :2] < edges) & (edges < labels[:, None, 2:])).any(axis=(1, 2))


def close_ups(images):
    """Photos whose height the largest clear fruit nearly fill."""
    clear = [
        (min(box[2:] - box[:2]), image.path, box)
        for image in images
        for box in image.boxes
        if box.min() > 40 and box.max() < min(image.width, image.height) - 40
        if np.count_nonzero(box_iou(box[None] + (-30, -30, 30, 30), image.boxes)) == 1
    ]
    for _, path, box in sorted(clear, key=lambda entry: -entry[0])[:CLOSE_UPS]:
        side = round(0.55 * max(box[2:] - box[:2]))
        middle = ((box[:2] + box[2:]) / 2).tolist()
        part = cv2.getRectSubPix(read_image(path), (3 * side, 2 * side), middle)
        yield cv2.resize(part, PHOTO, interpolation=cv2.INTER_CUBIC)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    add_settings_options(parser)
    args = parser.parse_args()
    settings, images = settings_from(args), load_data_set(args.data).val
    tiled, whole = Detector(settings), Detector(settings.updated({"tile_size": 100_000}))
    rows = []
    for zoom in ZOOMS:
        photo, labels, used = mosaic(images, zoom)
        alone = [(i.boxes, whole.detect(read_image(i.path)).boxes) for i in used]
        found_alone = np.concatenate([matches(*pair)[0] for pair in alone])
        boxes = tiled.detect(photo).boxes
        found, twice = matches(labels, boxes)
        seam = on_seams(labels, photo, tiled, settings.tile_size)
        counts = len(labels), sum(len(b) for _, b in alone), len(boxes), len(whole.detect(photo))
        recalls = found_alone.mean(), found.mean(), found_alone[seam].mean(), found[seam].mean()
        rows.append(
            [f"x{zoom}", *counts, sum(matches(*pair)[1] for pair in alone), twice, *recalls]
        )
    header = ["mosaic", "labels", "one by one", "tiled", "shrunk", "twice one by one", "tiled"]
    header += ["recall one by one", "tiled", "on seams one by one", "tiled"]
    print(text_table(header, rows, digits=2))
    counts = [(len(tiled.detect(photo)), len(whole.detect(photo))) for photo in close_ups(images)]
    print("close-ups, tiled and shrunk:", *zip(*counts, strict=True))


if __name__ == "__main__":
    main()
