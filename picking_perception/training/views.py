"""A labelled picture, and the changes of geometry that keep its labels true."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Floats, Image, Ints
from picking_perception.datasets.labelled import LabelledImage
from picking_perception.datasets.masks import outline_grid
from picking_perception.datasets.scene_maps import UNKNOWN, read_scene_map
from picking_perception.detection.resize import PADDING
from picking_perception.sources.images import read_image

_MASK_GRID = 56


@dataclass(frozen=True)
class View:
    image: Image
    boxes: Floats
    classes: Ints
    masks: Array
    """(n, m, m), uint8: a grid over each box, all zeros where no outline was drawn."""
    scene: Array
    """(height, width), uint8: each pixel's label, as in datasets/scene_maps.py."""

    @classmethod
    def read(
        cls, labelled: LabelledImage, classes: Sequence[str], longest: int, *, masks: bool
    ) -> "View":
        image, shrink = read_image(labelled.path), 1.0
        if max(image.shape) > longest:
            shrink = longest / max(image.shape)
            image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        boxes = labelled.boxes * shrink
        crowded = np.array([instance.crowd for instance in labelled.instances], bool)
        if crowded.any():
            # Unlabelled fruit would be taught as background.
            photo, image = image, image.copy()
            for x1, y1, x2, y2 in boxes[crowded].astype(int):
                image[y1:y2, x1:x2] = PADDING
            for x1, y1, x2, y2 in boxes[~crowded].astype(int):
                image[y1:y2, x1:x2] = photo[y1:y2, x1:x2]
        singles = [instance for instance in labelled.instances if not instance.crowd]
        side = _MASK_GRID if masks else 0
        grids = np.zeros((len(singles), side, side), np.uint8)
        for row, instance in enumerate(singles):
            if masks and instance.outline:
                grids[row] = outline_grid(instance, labelled.width, labelled.height, side)
        indices = np.array([classes.index(instance.label) for instance in singles], np.int64)
        return cls(image, boxes[~crowded], indices, grids, _scaled(read_scene_map(labelled), image))

    @classmethod
    def joined(cls, side: int, parts: Sequence[tuple["View", tuple[int, int]]]) -> "View":
        """A square with each part's top left corner at its place, and grey where none reaches."""
        canvas: Image = np.full((side, side, 3), PADDING, np.uint8)
        scene = np.full((side, side), UNKNOWN, np.uint8)
        for part, (x, y) in parts:
            height, width = part.image.shape[:2]
            canvas[y : y + height, x : x + width] = part.image
            scene[y : y + height, x : x + width] = part.scene
        return cls(
            canvas,
            np.concatenate([part.boxes + np.tile(place, 2) for part, place in parts]),
            np.concatenate([part.classes for part, _ in parts]),
            np.concatenate([part.masks for part, _ in parts]),
            scene,
        )

    def mirrored(self) -> "View":
        boxes = self.boxes.copy()
        boxes[:, [0, 2]] = self.image.shape[1] - boxes[:, [2, 0]]
        masks, scene = self.masks[:, :, ::-1], cv2.flip(self.scene, 1)
        return View(cv2.flip(self.image, 1), boxes, self.classes, masks, scene)

    def transposed(self) -> "View":
        boxes, masks = self.boxes[:, [1, 0, 3, 2]], self.masks.transpose(0, 2, 1)
        return View(
            cv2.transpose(self.image), boxes, self.classes, masks, cv2.transpose(self.scene)
        )

    def cut(self, corner: Ints, span: Ints, size: Ints, interpolation: int) -> "View":
        """The part that starts at `corner` and is `span` wide and high, scaled to `size`."""
        window = np.s_[corner[1] : corner[1] + span[1], corner[0] : corner[0] + span[0]]
        whole = (self.boxes.reshape(-1, 2, 2) - corner) * (size / span)
        cut = whole.clip(0, size)
        sides, whole_sides = cut[:, 1] - cut[:, 0], whole[:, 1] - whole[:, 0]
        kept = (sides.min(axis=1) > 3) & (sides.prod(axis=1) > 0.15 * whole_sides.prod(axis=1))
        masks = self.masks[kept]
        if side := masks.shape[1]:
            cells = side * (cut[kept] - whole[kept, :1]) / whole_sides[kept, None]
            for row, ((x1, y1), (x2, y2)) in enumerate(np.rint(cells).astype(int)):
                masks[row] = cv2.resize(masks[row, y1:y2, x1:x2], (side, side))
        image = cv2.resize(self.image[window], size.tolist(), interpolation=interpolation)
        scene = _scaled(self.scene[window], image)
        return View(image, cut[kept].reshape(-1, 4), self.classes[kept], masks, scene)


def _scaled(scene: Array, image: Image) -> Array:
    return cv2.resize(scene, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
