"""AP50 of the apple model on changed copies of its validation set.

python benchmarks/apple_robustness.py DATA/apple/val.json [MODEL]
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from picking_perception.datasets.labelled import Instance
from picking_perception.datasets.load import load_data_set
from picking_perception.detection.detector import Detector
from picking_perception.detection.settings import DetectionSettings
from picking_perception.evaluation.detection import LOWEST_SCORE, Evaluation, outcome_of
from picking_perception.reporting.text import text_table
from picking_perception.sources.images import read_image
from picking_perception.training.lighting import motion_blurred


def close_up(pixels, boxes, random):
    """A quarter of the width round a random fruit, enlarged. A fruit stays labelled if a quarter
    of its box is left; what is less is neither demanded nor counted as false."""
    side = len(pixels) // 4
    focus = boxes[random.integers(len(boxes))].reshape(2, 2).mean(axis=0) if len(boxes) else 0
    x, y = np.clip(focus - random.uniform(0.2, 0.8, 2) * side, 0, 3 * side).astype(int)
    whole = (boxes.reshape(-1, 2, 2) - (x, y)) * 4
    cut = whole.clip(0, 4 * side)
    shares = np.ptp(cut, axis=1).prod(axis=1) / np.ptp(whole, axis=1).prod(axis=1)
    instances = tuple(
        Instance("apple", tuple(box.ravel()), crowd=share < 0.25)
        for box, share in zip(cut, shares, strict=True)
        if share > 0
    )
    part = pixels[y : y + side, x : x + side]
    return cv2.resize(part, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC), instances


def dusk(pixels, boxes, random):
    """About a tenth of the light, bluer, with a sensor's noise."""
    dim = 255 * (pixels / 255) ** 1.3 * (0.3, 0.33, 0.4) + random.normal(0, 3, pixels.shape)
    return dim.clip(0, 255).astype(np.uint8), None


def blurred(pixels, boxes, random):
    return motion_blurred(pixels, 11, random.uniform(0, np.pi)), None


def turned(hue_degrees):
    """Every red, pink and orange pixel takes this hue."""

    def change(pixels, boxes, random):
        hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
        hsv[..., 0][(hsv[..., 0] < 20) | (hsv[..., 0] > 150)] = hue_degrees // 2
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), None

    return change


CHANGES = {
    "as it is": lambda pixels, boxes, random: (pixels, None),
    "a quarter of the width, enlarged": close_up,
    "dusk": dusk,
    "motion blur of 11 px": blurred,
    "turned green": turned(86),
    "turned yellow": turned(54),
}


def main(labels, model="apple"):
    images = load_data_set(Path(labels)).train
    detector = Detector(DetectionSettings(model=model, min_score=LOWEST_SCORE))
    rows = []
    for name, change in CHANGES.items():
        random, outcomes = np.random.default_rng(0), []
        for image in images:
            pixels, instances = change(read_image(image.path), image.boxes, random)
            changed = image if instances is None else replace(image, instances=instances)
            outcomes.append(outcome_of(changed, detector.detect(pixels), ["apple"]))
        evaluation = Evaluation(("apple",), outcomes)
        counts = evaluation.counts(detector.model.threshold)
        rows.append([name, evaluation.ap50, counts["precision"], counts["recall"]])
    print(f"{detector.runtime_name} in {detector.precision}")
    print(text_table(["copy", "AP50", "precision", "recall"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
