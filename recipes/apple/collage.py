"""Real cut-outs and painted things, laid over real foliage, with exact labels."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import painting
from label import Picture, box_of, scaled

from picking_perception.core.scene import Material
from picking_perception.datasets.scene_maps import OTHER_FRUIT

SIDE = 640
_LEAST_SHOWN, _LEAST_PIXELS = 0.15, 40
_QUARTER = np.array([0, np.pi / 2])


@dataclass
class CutOuts:
    """RGBA pieces of the training photos."""

    apples: list = field(default_factory=list)
    oranges: list = field(default_factory=list)
    people: list = field(default_factory=list)
    textures: list = field(default_factory=list)
    """RGB squares of things that are rigid."""


def cut_out(pixels, mask, longest=300, trim=3):
    x1, y1, x2, y2 = box_of(mask).astype(int)
    # The outermost pixels hold some of the old background.
    alpha = cv2.blur(cv2.erode(mask.view(np.uint8) * 255, np.ones((trim, trim))), (3, 3))
    piece = np.dstack([pixels, alpha])[y1:y2, x1:x2]
    return _sized(piece, min(longest, max(piece.shape)))


def is_whole_and_round(mask):
    x1, y1, x2, y2 = box_of(mask)
    if min(x2 - x1, y2 - y1) < 50 or min(x1, y1, mask.shape[1] - x2, mask.shape[0] - y2) < 3:
        return False
    radius = cv2.minEnclosingCircle(cv2.findNonZero(mask.view(np.uint8)))[1]
    return mask.sum() > 0.83 * np.pi * radius**2


def _sized(piece, size):
    zoom = size / max(piece.shape)
    sides = [max(round(side * zoom), 2) for side in piece.shape[1::-1]]
    return cv2.resize(piece, sides, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)


def square(picture, x, y, span):
    """That part of the picture, enlarged to SIDE."""

    def part(image, how=cv2.INTER_NEAREST_EXACT):
        return cv2.resize(image[y : y + span, x : x + span], (SIDE, SIDE), interpolation=how)

    masks = [part(mask.view(np.uint8) * 255, cv2.INTER_LINEAR) > 127 for mask in picture.masks]
    boxes = [(box - (x, y, x, y)) * SIDE / span for box in picture.boxes]
    masks = [mask for mask in masks if mask.sum() > _LEAST_PIXELS]
    boxes = [
        box.clip(0, SIDE)
        for box in boxes
        if np.ptp(scaled(box, 0.5).clip(0, SIDE).reshape(2, 2), axis=0).all()
    ]
    return Picture(part(picture.pixels, cv2.INTER_CUBIC), part(picture.scene), masks, boxes)


def _layers(cut_outs, size, random):
    """Each piece, its material, and whether it is an apple."""

    def one(pieces):
        return pieces[random.integers(len(pieces))]

    def about(share):
        return size * share * random.uniform(0.8, 1.2)

    variety, many = random.integers(2**31), 2 + int(350 / size)
    for _ in range(random.integers(0, 2 * many)):
        piece = _sized(one(cut_outs.apples), about(1))
        if variety % 2:
            piece[..., :3] = painting.recolored(piece[..., :3], np.random.default_rng(variety))
        yield painting.relit_piece(piece, random), Material.FRUIT, True
    for _ in range(random.integers(1, many + 1)):
        yield painting.ball(about(1), one(cut_outs.textures), random), Material.RIGID, False
    for _ in range(random.integers(0, many) * (random.random() < 0.45)):
        piece = _sized(one(cut_outs.oranges), about(1))
        yield painting.relit_piece(piece, random), OTHER_FRUIT, False
    for _ in range(random.integers(1, 3) * (random.random() < 0.45)):
        piece = _sized(one(cut_outs.people), random.uniform(130, 520))
        yield painting.relit_piece(piece, random), Material.PERSON, False
    for _ in range(random.integers(0, 2 * many)):
        yield painting.leaf(about(1.3), random), Material.LEAF, False
    for _ in range(random.integers(1, 7)):
        width = np.exp(random.uniform(np.log(2), np.log(0.45 * size + 8)))
        piece = painting.pole(random.uniform(200, 900), width, one(cut_outs.textures), random)
        yield piece, Material.RIGID, False
    if random.random() < 0.08:
        yield painting.net(random.integers(150, 400), random), Material.RIGID, False


def collage(background, cut_outs, random):
    span = int(min(background.scene.shape) / random.choice([1, 1, 1.4, 2]))
    y, x = (random.integers(side - span + 1) for side in background.scene.shape)
    picture = square(background, x, y, span)
    size = np.exp(random.uniform(np.log(32), np.log(220)))
    layers = list(_layers(cut_outs, size, random))
    areas, center = [mask.sum() for mask in picture.masks], random.uniform(0, SIDE, 2)
    hidden = np.zeros(picture.scene.shape, bool)
    for piece, material, is_apple in (layers[n] for n in random.permutation(len(layers))):
        beside = center + size * random.uniform(0.5, 1) * np.sin(random.uniform(0, 7) + _QUARTER)
        center = beside if random.random() < 0.45 else random.uniform(0, SIDE, 2)
        covered = painting.paste(picture.pixels, piece, center, random)
        picture.scene[covered] = material
        hidden |= covered
        for mask in picture.masks:
            mask &= ~covered
        if is_apple:
            picture.masks.append(covered)
            areas.append(covered.sum())
    shown = zip(picture.masks, areas, strict=True)
    picture.masks = [
        mask for mask, area in shown if mask.sum() > max(_LEAST_SHOWN * area, _LEAST_PIXELS)
    ]
    picture.boxes = [box for box in picture.boxes if _shows(box, hidden)]
    return picture


def _shows(box, hidden):
    x1, y1, x2, y2 = scaled(box, 0.5).clip(0, SIDE).astype(int)
    return x2 > x1 and y2 > y1 and hidden[y1:y2, x1:x2].mean() < 0.5
