"""Turns the teachers' cached results into each photo's apples and scene map. All model-labelled.

A linear probe names DINOv2's features. It is fitted to points.csv: points that a model labelled by
eye, first in clusters of like features and then where the probe was unsure or wrong.
"""

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from picking_perception.core.detections import box_iou
from picking_perception.core.scene import Material
from picking_perception.datasets.scene_maps import OTHER_FRUIT, UNBOXED_FRUIT, UNKNOWN
from picking_perception.sources.images import read_image
from picking_perception.training.teachers import cell_to_image

KINDS = {
    "rigid": Material.RIGID,
    "leaf": Material.LEAF,
    "apple": Material.FRUIT,
    "other fruit": Material.FRUIT,
    "person": Material.PERSON,
    "sky": Material.SKY,
}
APPLE, OTHER_KIND = 2, 3
ORCHARD_LOOSENESS = 1.12
"""The orchard's own boxes are about this much wider than the visible fruit."""
_SURE = 0.6
_HINT_OF_WOOD, _BURNT_OUT = 0.13, 225
"""A leaf is taught only where no twig may be hiding in it, and no sky shows through."""
_WEIGHT_DECAY = 2e-3
_COLOR_TOLERANCE = 0.0015
"""The guided filter's regularisation: the variance of colour that does not count as an edge."""


@dataclass
class Picture:
    pixels: np.ndarray
    scene: np.ndarray
    """Each pixel's label, as in datasets/scene_maps.py."""
    masks: list
    """One for each apple that has an outline."""
    boxes: list
    """One for each apple that has none."""


def fit_probe(photos, work):
    by_name = {(photo.source, photo.path.stem): photo for photo in photos}
    features, kinds = [], []
    with Path(__file__).with_name("points.csv").open() as file:
        for point in csv.DictReader(file):
            photo = by_name[point["source"], point["photo"]]
            grid = np.load(photo.cached(work, "features", ".npy"), mmap_mode="r")
            features.append(grid[int(point["row"]), int(point["column"])])
            kinds.append(list(KINDS).index(point["kind"]))
    inputs, wanted = torch.from_numpy(np.array(features, np.float32)), torch.tensor(kinds)
    probe = torch.nn.Linear(inputs.shape[1], len(KINDS))
    solver = torch.optim.LBFGS(probe.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        solver.zero_grad()
        value = torch.nn.functional.cross_entropy(probe(inputs), wanted)
        value = value + _WEIGHT_DECAY * probe.weight.square().sum()
        value.backward()
        return value

    solver.step(loss)
    return probe.requires_grad_(False)


def chances_of(features, pixels, probe):
    """Each pixel's chance of each of KINDS, drawn to the picture's edges (He et al. 2010)."""
    coarse = probe(torch.from_numpy(features).float()).softmax(2).numpy()
    size = (4 * coarse.shape[1], 4 * coarse.shape[0])
    chances = cv2.resize(coarse, size)
    colors = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) / np.float32(255)

    def mean(values):
        return cv2.blur(values.reshape(*size[::-1], -1), (9, 9)).reshape(values.shape)

    def covariance(first, second):
        products = first[..., :, None] * second[..., None, :]
        return mean(products) - mean(first)[..., :, None] * mean(second)[..., None, :]

    spread = covariance(colors, colors) + np.float32(_COLOR_TOLERANCE) * np.eye(3, dtype="f4")
    slopes = np.linalg.solve(spread, covariance(colors, chances))
    offsets = mean(chances) - np.einsum("yxc,yxck->yxk", mean(colors), slopes)
    filtered = np.einsum("yxc,yxck->yxk", colors, mean(slopes)) + mean(offsets)
    return cv2.resize(filtered, pixels.shape[1::-1])


def outlined_prompts(photo, work, shape):
    """Each prompt's box, SAM's mask over the whole photo, and the quality that SAM gives it."""
    if not (file := photo.cached(work, "outlines", ".npz")).exists():
        return
    stored = np.load(file)
    for box, cell, quality in zip(stored["boxes"], stored["masks"], stored["quality"], strict=True):
        cell = cv2.morphologyEx(cell.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
        yield box, cv2.warpAffine(cell * 255, cell_to_image(box), shape[1::-1]) > 127, quality


def box_of(mask):
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    return np.array([x, y, x + width, y + height], float)


def scaled(boxes, factor):
    middles = np.tile(boxes[..., :2] + boxes[..., 2:], 2) / 2
    return middles + (boxes - middles) * factor


def solidity(mask):
    points = cv2.findNonZero(mask.view(np.uint8))
    return 0.0 if points is None else len(points) / (cv2.contourArea(cv2.convexHull(points)) + 1)


def _orchard_apples(prompts):
    """The makers' boxes are right but loose. A mask may miss a part that lies beyond a leaf."""
    masks, boxes = [], []
    for box, mask, quality in prompts:
        tight = scaled(box, 1 / ORCHARD_LOOSENESS)
        if quality > 0.8 and box_iou(box_of(mask)[None], tight[None])[0, 0] > 0.55:
            masks.append(mask)
        else:
            boxes.append(tight)
    return masks, boxes


def _web_apples(prompts, chances):
    """Web boxes may hold a pile, or another fruit. Only single, plain apples are kept."""
    masks = [
        mask
        for box, mask, quality in prompts
        if quality > 0.87
        and solidity(mask) > 0.85
        and np.ptp(np.log(box[2:] - box[:2])) < 0.8
        and box_iou(box_of(mask)[None], box[None])[0, 0] > 0.55
        and chances[mask, APPLE].mean() > 0.55
    ]
    kept, areas = [], [mask.sum() for mask in masks]
    for area, mask in sorted(zip(areas, masks, strict=True), key=lambda pair: -pair[0]):
        parts = zip(masks, areas, strict=True)
        is_pile = sum(3 * own < area and (mask & part).sum() > own / 2 for part, own in parts) > 1
        if not is_pile and not any((mask & other).sum() > 0.5 * mask.sum() for other in kept):
            kept.append(mask)
    return kept


def within(boxes, shape):
    covered = np.zeros(shape[:2], bool)
    for x1, y1, x2, y2 in np.reshape(boxes, (-1, 4)).clip(0).astype(int):
        covered[y1:y2, x1:x2] = True
    return covered


def labelled(photo, work, probe):
    pixels = read_image(photo.path)
    scene, masks, boxes = np.full(pixels.shape[:2], UNKNOWN, np.uint8), [], []
    if photo.mapped:
        chances = chances_of(np.load(photo.cached(work, "features", ".npy")), pixels, probe)
        merged = np.delete(chances, OTHER_KIND, axis=2)
        merged[..., APPLE] += chances[..., OTHER_KIND]
        is_sure = merged.max(axis=2) > _SURE
        scene[is_sure] = merged.argmax(axis=2)[is_sure]
        doubted = (merged[..., Material.RIGID] > _HINT_OF_WOOD) | (pixels[..., 2] > _BURNT_OUT)
        doubted |= within(scaled(photo.boxes, 0.8), pixels.shape)
        scene[(scene == Material.LEAF) & doubted] = UNKNOWN
    is_apple = np.array([label == "apple" for label in photo.labels], bool)
    if photo.source == "apple":
        masks, boxes = _orchard_apples(outlined_prompts(photo, work, pixels.shape))
    elif photo.source == "web-fruit":
        maybe = chances[..., APPLE] > (0.3 if is_apple.any() else 0.7)
        maybe &= ~within(photo.boxes[~is_apple], pixels.shape)
        maybe |= within(photo.boxes[is_apple], pixels.shape) & (merged[..., APPLE] > 0.3)
        if is_apple.any():
            masks = _web_apples(outlined_prompts(photo, work, pixels.shape), chances)
        is_other = within(photo.boxes[~is_apple], pixels.shape) | (not is_apple.any())
        scene[is_other & (scene == Material.FRUIT)] = OTHER_FRUIT
        scene[maybe] = UNKNOWN
        # What is left round an outline is only the probe's blur.
        rest = (maybe & ~np.any([np.zeros_like(maybe), *masks], axis=0)).view(np.uint8)
        scene[cv2.morphologyEx(rest, cv2.MORPH_OPEN, np.ones((15, 15))) > 0] = UNBOXED_FRUIT
    elif photo.source in ("pear", "tomato-indoor"):
        # At a camera's resolution these look like apples, and refusing them would cost real ones.
        scene[within(scaled(photo.boxes, 0.7), pixels.shape)] = UNBOXED_FRUIT
    if photo.source != "web-fruit":
        scene[scene == Material.PERSON] = UNKNOWN  # These sets show nobody.
    for mask in masks:
        scene[mask] = Material.FRUIT
    return Picture(pixels, scene, masks, boxes)
