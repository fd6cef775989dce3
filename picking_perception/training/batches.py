"""Training batches: random views of the labelled images, from far away to close up."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from picking_perception.datasets.labelled import LabelledImage
from picking_perception.datasets.scene_maps import OTHER_FRUIT
from picking_perception.training.lighting import log_uniform, recolored, relit
from picking_perception.training.options import Method
from picking_perception.training.truth import Truth
from picking_perception.training.views import View

Batch = tuple[Tensor, list[Truth]]

_LARGE_SIDE, _LARGE_EVERY = 512, 5
"""Now and then a batch of larger views, which can hold a fruit that fills the camera's frame."""
_LONGEST_KEPT_SIDE = 1280
_CACHE_BYTES, _BYTES_FOR_A_PIXEL = 9e9, 4
_SMALLEST_FRUIT_PX = 11


class Batches(Dataset[Batch]):
    """Batch n depends on the seed and n alone, so a resumed run sees what it would have seen."""

    def __init__(
        self,
        images: Sequence[LabelledImage],
        classes: Sequence[str],
        method: Method,
        *,
        size: int,
        seed: int,
        workers: int,
    ) -> None:
        self._images, self._classes, self._method = images, classes, method
        self._size, self._seed = size, seed
        # Where classes tell colours apart (ripeness, rot), colour must keep its meaning.
        self._true_color = len(classes) > 1
        counts = Counter(instance.label for image in images for instance in image.instances)
        self._rarity = 1 / np.array([max(counts[name], 1) for name in classes])
        self._longest = max(_LONGEST_KEPT_SIDE, size)
        pixels = fmean(min(image.width * image.height, self._longest**2) for image in images)
        cached = int(_CACHE_BYTES / _BYTES_FOR_A_PIXEL / pixels / max(workers, 1))
        self._load = lru_cache(cached)(self._read)

    def __getitem__(self, index: int) -> Batch:
        random = np.random.default_rng([self._seed, index])
        side, count, close = self._method.view, self._method.batch, 0.22
        if index % _LARGE_EVERY == _LARGE_EVERY - 1 and not self._method.plain_views:
            large = max(_LARGE_SIDE, side)
            side, count, close = large, max(count * side**2 // large**2, 1), 0.75
        views = [self._view(random, side, close) for _ in range(count)]
        recolor = recolored if self._method.plain_views else relit
        images = np.stack(
            [recolor(v.image, random, true_color=self._keeps_color(v)) for v in views]
        )
        labels = ((v.boxes.astype(np.float32), v.classes, v.masks.copy(), v.scene) for v in views)
        return torch.from_numpy(images), [Truth(*map(torch.from_numpy, each)) for each in labels]

    def _keeps_color(self, view: View) -> bool:
        """An orange that was turned red, and still taught as no apple, would cost real apples."""
        return self._true_color or OTHER_FRUIT in view.scene[::4, ::4]

    def _read(self, index: int) -> View:
        image = self._images[index]
        return View.read(image, self._classes, self._longest, masks=self._method.masks)

    def _view(self, random: np.random.Generator, side: int, close: float) -> View:
        choice = random.random()
        close_up = choice < close and not self._method.plain_views
        rooms = [(0, 0, side, side)]
        if choice > close + 0.15 and not self._method.plain_views:
            x, y = random.integers(side // 3, side * 2 // 3, 2)
            rooms = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
        parts = [
            (self._part(random, x2 - x1, y2 - y1, close_up=close_up), (x1, y1))
            for x1, y1, x2, y2 in rooms
        ]
        view = View.joined(side, parts)
        if random.random() < 0.5:
            view = view.mirrored()
        # Cameras are mounted on their side, and wrists turn.
        return view.transposed() if random.random() < 0.25 else view

    def _part(
        self, random: np.random.Generator, width: int, height: int, *, close_up: bool
    ) -> View:
        """Part of a random image, no larger than the room for it."""
        whole = self._load(int(random.integers(len(self._images))))
        boxes = whole.boxes
        room, extent = np.array([width, height]), np.array(whole.image.shape[1::-1])
        least = 0.75 if self._method.plain_views else 0.3 if random.random() < 0.3 else 0.55
        zoom = self._size / extent.max() * log_uniform(random, least, 1.3)
        focus = random.uniform(0, extent)
        if len(boxes):
            widths = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
            zoom = max(zoom, min(_SMALLEST_FRUIT_PX / np.median(widths), 1.0))
            if close_up or random.random() < 0.7:
                interest = widths * self._rarity[whole.classes]
                fruit = random.choice(len(boxes), p=interest / interest.sum())
                focus = (boxes[fruit, :2] + boxes[fruit, 2:]) / 2
                if close_up:
                    zoom = room.min() * log_uniform(random, 0.22, 0.85) / widths[fruit]
        elif close_up:
            zoom *= log_uniform(random, 1.5, 6)

        zooms = zoom * np.exp(random.normal(0, 0.05, 2))
        span = np.clip(room / zooms, 2, extent).astype(int)
        corner = np.clip(focus - span * random.uniform(0.15, 0.85, 2), 0, extent - span).astype(int)
        filled = np.where(span < extent, room, np.clip(span * zooms, 1, room)).astype(int)
        other = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        return whole.cut(corner, span, filled, cv2.INTER_LINEAR if random.random() < 0.7 else other)
