"""Draws the picture that a model stores to check runtimes with, so that it holds no user's photo.

Only the mean colour and size of each class are taken from the data.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Image
from picking_perception.datasets.labelled import LabelledImage
from picking_perception.sources.images import read_image

WIDTH, HEIGHT = 1024, 768
PLACES = [(x, y) for x in range(130, WIDTH, 190) for y in range(130, HEIGHT, 250)]
_SAMPLED_IMAGES = 16
_RADII = (25, 80)


def foliage(random: np.random.Generator, length: float, breadth: float) -> Image:
    image: Image = np.full((HEIGHT, WIDTH, 3), (35, 40, 25), np.uint8)
    for _ in range(900):
        center = random.integers(0, (WIDTH, HEIGHT)).tolist()
        color = (random.uniform(0.3, 1.2) * random.normal((70, 110, 50), 8)).tolist()
        axes = (random.uniform(0.5, 1, 2) * (length, breadth)).astype(int).tolist()
        cv2.ellipse(image, center, axes, random.uniform(0, 180), 0, 360, color, -1, cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), 1.5)


def ball(image: Image, center: Floats, radius: float, color: Floats) -> None:
    """Lit from the upper left, as discs that shrink and brighten."""
    for share in np.linspace(1, 0.1, 12):
        middle = (16 * (np.asarray(center) - 0.35 * radius * (1 - share))).astype(int).tolist()
        shade = np.multiply(color, 1.2 - 0.7 * share**3) + 60 * (share < 0.15)
        cv2.circle(image, middle, int(16 * radius * share), shade.tolist(), -1, cv2.LINE_AA, 4)


def bunch(image: Image, center: Floats, color: Floats, random: np.random.Generator) -> None:
    for down in random.uniform(0, 1, 130):
        place = np.add(center, (random.uniform(-45, 45) * (1.15 - down), 150 * down - 75))
        ball(image, place, random.uniform(6, 8), color * random.uniform(0.6, 1.3))


def drawings(images: Sequence[LabelledImage]) -> Iterator[Image]:
    """Fruit and bunches, on leaves and on a plain ground. A model may know any one of them."""
    random = np.random.default_rng(0)
    colors, radius, ground = _looks(images)
    for background in (foliage(random, 60, 25), np.full((HEIGHT, WIDTH, 3), ground, np.uint8)):
        balls, bunches = background.copy(), background.copy()
        for number, place in enumerate(np.array(PLACES)):
            color = colors[number % len(colors)]
            ball(balls, place + random.normal(0, 10, 2), radius * random.uniform(0.75, 1.1), color)
            bunch(bunches, place, color, random)
        yield from (balls, bunches)


def _looks(images: Sequence[LabelledImage]) -> tuple[list[Floats], float, Floats]:
    """Each class's mean colour, the usual radius in our picture's pixels, and the mean of all."""
    colors: dict[str, list[Floats]] = {}
    radii, grounds = [], []
    for labelled in [image for image in images if image.instances][:_SAMPLED_IMAGES]:
        image = read_image(labelled.path)
        grounds.append(cv2.mean(image)[:3])
        for instance, (low, high) in zip(
            labelled.instances, labelled.boxes.reshape(-1, 2, 2), strict=True
        ):
            (x1, y1), (x2, y2) = (
                ((3 * low + high) / 4).astype(int),
                ((low + 3 * high) / 4).astype(int),
            )
            middle = image[y1 : y2 + 1, x1 : x2 + 1]
            colors.setdefault(instance.label, []).append(middle.mean(axis=(0, 1)))
            radii.append((high - low).mean() / 2 * WIDTH / max(image.shape))
    means = [np.mean(each, axis=0) for each in colors.values()]
    return means, float(np.clip(np.median(radii), *_RADII)), np.mean(grounds, axis=0)
