"""The apple model and the scene map on real photos that were kept out of training.

    python benchmarks/real_orchards.py [--model M] [detection] [scene] [changed]

The points and boxes in benchmarks/labels are model-labelled, by eye, before any result was seen.
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from picking_perception.core.detections import box_iou
from picking_perception.core.scene import Material
from picking_perception.datasets.labelled import Instance, LabelledImage
from picking_perception.datasets.load import load_data_set
from picking_perception.detection.detector import Detector
from picking_perception.detection.settings import DetectionSettings
from picking_perception.evaluation.detection import LOWEST_SCORE, MATCH_IOU, Evaluation, outcome_of
from picking_perception.picking.sampling import read_masks
from picking_perception.reporting.text import text_table
from picking_perception.sources.images import read_image
from picking_perception.training.lighting import motion_blurred

LABELS = Path(__file__).with_name("labels")
ORCHARD_LOOSENESS = 1.12
"""The training orchard's own boxes are loose, so a model's are widened to this for scoring."""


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


def lamplit(pixels, boxes, random):
    """One lamp beside the camera: light falls off to the edges, and the sky is black."""
    y, x = np.mgrid[-1 : 1 : pixels.shape[0] * 1j, -1 : 1 : pixels.shape[1] * 1j]
    light = np.exp(-(x**2 + y**2)) * (cv2.blur(pixels[..., 2], (5, 5)) < 225)
    lit = 255 * (pixels / 255) ** 1.8 * light[..., None] + random.normal(0, 3, pixels.shape)
    return lit.clip(0, 255).astype(np.uint8), None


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
    "lamplit": lamplit,
    "motion blur of 11 px": blurred,
    "turned green": turned(86),
    "turned yellow": turned(54),
}


def by_photo(name):
    rows = defaultdict(list)
    with (LABELS / name).open() as file:
        for row in csv.DictReader(file):
            rows[row.pop("photo")].append(row)
    return rows


class Judge:
    def __init__(self, model, data):
        self.data = data
        settings = DetectionSettings(model=model, min_score=LOWEST_SCORE)
        self.detector = Detector(settings, with_scene=True)

    def images(self, labels):
        return load_data_set(self.data / labels).train

    def sure(self, path):
        found = self.detector.detect(read_image(path))
        return found[found.scores >= self.detector.model.threshold]

    def evaluation(self, images, looseness, change=CHANGES["as it is"]):
        random, outcomes = np.random.default_rng(0), []
        for image in images:
            pixels, instances = change(read_image(image.path), image.boxes, random)
            found = self.detector.detect(pixels)
            middles = np.tile(found.boxes[:, :2] + found.boxes[:, 2:], 2) / 2
            boxes = middles + (found.boxes - middles) * looseness / found.box_looseness
            found = replace(found, boxes=boxes.clip(0, pixels.shape[1::-1] * 2), masks=None)
            changed = image if instances is None else replace(image, instances=instances)
            outcomes.append(outcome_of(changed, found, ["apple"]))
        return Evaluation(("apple",), outcomes)

    def detection(self):
        web = [
            i
            for i in self.images("web-fruit/val.json")
            if "apple" not in {x.label for x in i.instances}
        ]
        vines = self.images("grape/val-boxes.json")
        overlaps = defaultdict(list)
        for image in self.images("apple-d435/val.json"):
            best = box_iou(image.boxes, self.sure(image.path).boxes).max(axis=1, initial=0)
            for instance, overlap in zip(image.instances, best, strict=True):
                overlaps[instance.label].append(overlap)
        apples, balls = np.array(overlaps["apple"]), np.array(overlaps["tennis_ball"])
        close_ups = [
            LabelledImage(
                self.data / photo,
                *read_image(self.data / photo).shape[1::-1],
                tuple(Instance("apple", tuple(map(float, row.values()))) for row in rows),
            )
            for photo, rows in by_photo("close_ups.csv").items()
        ]
        orchard = self.images("apple/val.json")
        return [
            [
                "false apples in a web photo that has none",
                len(web),
                np.mean([len(self.sure(i.path)) for i in web]),
                0.15,
            ],
            [
                "false apples in a photo of vines",
                len(vines),
                np.mean([len(self.sure(i.path)) for i in vines]),
                0.1,
            ],
            ["tennis balls taken for apples", len(balls), np.mean(balls >= MATCH_IOU), 0.25],
            [
                "apples found by a D435 in another orchard",
                len(apples),
                np.mean(apples >= MATCH_IOU),
                0.97,
            ],
            ["median IoU of those boxes", len(apples), np.median(apples[apples >= MATCH_IOU]), 0.9],
            [
                "AP50, close-ups on the tree",
                len(close_ups),
                self.evaluation(close_ups, 1).ap50,
                0.75,
            ],
            [
                "AP50, night (the orchard, darkened)",
                len(orchard),
                self.evaluation(orchard, ORCHARD_LOOSENESS, lamplit).ap50,
                0.75,
            ],
            [
                "AP50, the training orchard",
                len(orchard),
                self.evaluation(orchard, ORCHARD_LOOSENESS).ap50,
                0.91,
            ],
        ]

    def scene(self):
        called, boxed = defaultdict(list), []
        for photo, rows in by_photo("scene_points.csv").items():
            found = self.sure(self.data / photo)
            pixels = np.float32([(row["x"], row["y"]) for row in rows]).T + 0.5
            masks = np.ones((len(found), 1, 1), bool) if found.masks is None else found.masks
            on_apple = read_masks(masks, found.boxes, pixels[:, None].repeat(len(found), 1)).any(0)
            for row, material, is_on in zip(rows, found.scene.at(pixels), on_apple, strict=True):
                called[row["material"]].append(material)
                boxed += [is_on] * (row["material"] == "person")
        leaves, rigid, people = (np.array(called[name]) for name in ("leaf", "rigid", "person"))
        return [
            ["leaves called leaf", len(leaves), np.mean(leaves == Material.LEAF), 0.85],
            ["rigid things called leaf", len(rigid), np.mean(rigid == Material.LEAF), 0.02],
            [
                "leaves and rigid things called person",
                len(leaves) + len(rigid),
                np.mean(np.append(leaves, rigid) == Material.PERSON),
                "",
            ],
            ["hands and faces called person", len(people), np.mean(people == Material.PERSON), ""],
            ["hands and faces taken for apples", len(boxed), np.mean(boxed), 0.0],
        ]

    def changed(self):
        orchard = self.images("apple/val.json")
        return [
            [
                f"AP50, {name}",
                len(orchard),
                self.evaluation(orchard, ORCHARD_LOOSENESS, change).ap50,
                "",
            ]
            for name, change in CHANGES.items()
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=["detection", "scene"])
    parser.add_argument("--model", default="apple")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    args = parser.parse_args()
    judge = Judge(args.model, args.data)
    rows = [row for part in args.parts for row in getattr(judge, part)()]
    detector = judge.detector
    print(f"{detector.runtime_name} in {detector.precision}, threshold {detector.model.threshold}")
    print(text_table(["measure", "of", "result", "goal"], rows))


if __name__ == "__main__":
    main()
