"""Training batches: random views of the labelled images, from far away to close up."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from picking_perception.arrays import Floats, Image
from picking_perception.datasets.labelled import LabelledImage
from picking_perception.detection.resize import PADDING
from picking_perception.sources.images import read_image
from picking_perception.training.lighting import log_uniform, relit

Batch = tuple[Tensor, list[Tensor]]

VIEW_SIDE, VIEWS = 320, 16
_LARGE_SIDE, _LARGE_VIEWS, _LARGE_EVERY = 512, 6, 5
"""Now and then a batch of larger views, which can hold a fruit that fills the camera's frame."""
_LONGEST_KEPT_SIDE = 1280
_CACHED_IMAGES = 2500
_SMALLEST_FRUIT_PX = 11


class Batches(Dataset[Batch]):
    """Batch n depends on the seed and n alone, so a resumed run sees what it would have seen."""

    def __init__(
        self,
        images: Sequence[LabelledImage],
        classes: Sequence[str],
        *,
        size: int,
        seed: int,
        workers: int,
    ) -> None:
        self._images, self._classes, self._size, self._seed = images, classes, size, seed
        # Where classes tell colours apart (ripeness, rot), colour must keep its meaning.
        self._hue_range = 0.25 if len(classes) == 1 else 0.06
        self._load = lru_cache(_CACHED_IMAGES // max(workers, 1))(self._read)

    def __getitem__(self, index: int) -> Batch:
        random = np.random.default_rng([self._seed, index])
        large = index % _LARGE_EVERY == _LARGE_EVERY - 1
        side, count = (_LARGE_SIDE, _LARGE_VIEWS) if large else (VIEW_SIDE, VIEWS)
        views = [self._view(random, side, 0.75 if large else 0.22) for _ in range(count)]
        images = torch.from_numpy(np.stack([image for image, _ in views]))
        return images, [torch.from_numpy(truth).float() for _, truth in views]

    def _read(self, index: int) -> tuple[Image, Floats]:
        labelled = self._images[index]
        image, shrink = read_image(labelled.path), 1.0
        if max(image.shape) > (longest := max(_LONGEST_KEPT_SIDE, self._size)):
            shrink = longest / max(image.shape)
            image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        classes = [self._classes.index(instance.label) for instance in labelled.instances]
        truth = np.column_stack([labelled.boxes * shrink, classes])
        crowded = np.array([instance.crowd for instance in labelled.instances], bool)
        if crowded.any():
            # Unlabelled fruit would be taught as background.
            image = image.copy()
            for x1, y1, x2, y2 in truth[crowded, :4].astype(int):
                image[y1:y2, x1:x2] = PADDING
        return image, truth[~crowded]

    def _view(self, random: np.random.Generator, side: int, close: float) -> tuple[Image, Floats]:
        canvas: Image = np.full((side, side, 3), PADDING, np.uint8)
        choice = random.random()
        if choice < close:
            truth = self._paint(canvas, random, close_up=True)
        elif choice < close + 0.15:
            truth = self._paint(canvas, random, close_up=False)
        else:
            x, y = random.integers(side // 3, side * 2 // 3, 2)
            quarters = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
            truth = np.concatenate(
                [
                    self._paint(canvas[y1:y2, x1:x2], random, close_up=False)
                    + np.array([x1, y1, x1, y1, 0])
                    for x1, y1, x2, y2 in quarters
                ]
            )
        if random.random() < 0.5:
            canvas, truth[:, [0, 2]] = cv2.flip(canvas, 1), side - truth[:, [2, 0]]
        if random.random() < 0.25:  # Cameras are mounted on their side, and wrists turn.
            canvas, truth = cv2.transpose(canvas), truth[:, [1, 0, 3, 2, 4]]
        return relit(canvas, random, hue_range=self._hue_range), truth

    def _paint(self, canvas: Image, random: np.random.Generator, *, close_up: bool) -> Floats:
        """Fills the canvas with part of a random image, and returns the boxes in it."""
        image, truth = self._load(int(random.integers(len(self._images))))
        room, extent = np.array(canvas.shape[1::-1]), np.array(image.shape[1::-1])
        zoom = (
            self._size
            / extent.max()
            * log_uniform(random, 0.3 if random.random() < 0.3 else 0.55, 1.3)
        )
        focus = random.uniform(0, extent)
        if len(truth):
            widths = (truth[:, 2:4] - truth[:, :2]).max(axis=1)
            zoom = max(zoom, min(_SMALLEST_FRUIT_PX / np.median(widths), 1.0))
            if close_up or random.random() < 0.7:
                fruit = random.choice(len(truth), p=widths / widths.sum())
                focus = (truth[fruit, :2] + truth[fruit, 2:4]) / 2
                if close_up:
                    zoom = room.min() * log_uniform(random, 0.22, 0.85) / widths[fruit]
        elif close_up:
            zoom *= log_uniform(random, 1.5, 6)

        zooms = zoom * np.exp(random.normal(0, 0.05, 2))
        span = np.clip(room / zooms, 2, extent).astype(int)
        corner = np.clip(focus - span * random.uniform(0.15, 0.85, 2), 0, extent - span).astype(int)
        filled = np.where(span < extent, room, np.clip(span * zooms, 1, room)).astype(int)
        part = image[corner[1] : corner[1] + span[1], corner[0] : corner[0] + span[0]]
        other = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        method = cv2.INTER_LINEAR if random.random() < 0.7 else other
        canvas[: filled[1], : filled[0]] = cv2.resize(part, filled.tolist(), interpolation=method)

        whole = (truth[:, :4].reshape(-1, 2, 2) - corner) * (filled / span)
        cut = whole.clip(0, filled)
        sides, whole_sides = cut[:, 1] - cut[:, 0], whole[:, 1] - whole[:, 0]
        kept = (sides.min(axis=1) > 3) & (sides.prod(axis=1) > 0.15 * whole_sides.prod(axis=1))
        return np.column_stack([cut[kept].reshape(-1, 4), truth[kept, 4]])
