"""Runs one teacher over the training photos. Each result is cached, so a run can be resumed.

python recipes/apple/teach.py features DATA WORK
python recipes/apple/teach.py outlines DATA WORK
"""

import sys
from pathlib import Path

import numpy as np
from photos import training_photos
from teachers import patch_features
from tqdm import tqdm

from picking_perception.core.detections import box_iou
from picking_perception.detection.detector import Detector
from picking_perception.detection.settings import DetectionSettings
from picking_perception.sources.images import read_image
from picking_perception.training import teachers

FEATURE_SIDE = 448
"""Attention is slow on more, so tiles with small leaves are shown a quarter at a time."""
MOST_PROPOSALS = 12


def features(photos, work):
    for photo in tqdm([photo for photo in photos if photo.mapped], "features"):
        if (file := photo.cached(work, "features", ".npy")).exists():
            continue
        image, parts = read_image(photo.path), 2 if photo.source in ("apple", "pear") else 1
        rows = [
            np.hstack([patch_features(p, FEATURE_SIDE) for p in np.hsplit(strip, parts)])
            for strip in np.vsplit(image, parts)
        ]
        np.save(file, np.vstack(rows))


def _prompts(photo, image, detector):
    """The makers' boxes, and on the web, where many fruit have none, what `detector` finds too."""
    if photo.source == "apple" or "apple" not in photo.labels:
        return photo.boxes
    found = detector.detect(image)
    middles = np.tile(found.boxes[:, :2] + found.boxes[:, 2:], 2) / 2
    boxes = middles + (found.boxes - middles) / found.box_looseness
    is_new = box_iou(boxes, photo.boxes).max(axis=1, initial=0) < 0.5
    return np.vstack([photo.boxes, boxes[is_new & (found.scores > 0.4)][:MOST_PROPOSALS]])


def outlines(photos, work):
    detector = Detector(DetectionSettings(threads=1))
    waiting, cells, boxes, masks, qualities = [], [], [], [], []

    def outline_a_sheet():
        count = teachers.CELLS_ON_A_SHEET
        found = teachers.sam_outlines(cells[:count], np.array(boxes[:count]))
        masks.extend(found[0])
        qualities.extend(found[1])
        del cells[:count], boxes[:count]
        while waiting and (count := len(waiting[0][1])) <= len(masks):
            file, prompts = waiting.pop(0)
            np.savez_compressed(file, boxes=prompts, masks=masks[:count], quality=qualities[:count])
            del masks[:count], qualities[:count]

    for photo in tqdm([p for p in photos if {"apple", "orange"} & set(p.labels)], "outlines"):
        if (file := photo.cached(work, "outlines", ".npz")).exists():
            continue
        image = read_image(photo.path)
        prompts = _prompts(photo, image, detector)
        waiting.append((file, prompts))
        cells += [teachers.cell_of(image, box) for box in prompts]
        boxes += list(prompts)
        while len(cells) >= teachers.CELLS_ON_A_SHEET:
            outline_a_sheet()
    if cells:
        outline_a_sheet()


if __name__ == "__main__":
    step, data, work = sys.argv[1:]
    {"features": features, "outlines": outlines}[step](training_photos(Path(data)), Path(work))
