"""Generated textures: leaf blades, fruit skin and the next row of trees."""

from functools import cache

import cv2
import numpy as np

from picking_perception.arrays import Array, Image

LEAF_SIZE = (96, 56)
SKIN_SIZE = 128
BACKDROP_PIXELS_PER_METRE = 200
BACKDROP_HEIGHT = 5.0
SKY = (206, 222, 240)


def smooth_noise(
    rng: np.random.Generator, shape: tuple[int, ...], grain: tuple[float, float]
) -> Array:
    """A float32 field with a deviation of about 1, whose blobs are `grain` rows by columns."""
    coarse = [int(size / step) + 2 for size, step in zip(shape, grain, strict=True)]
    values = rng.standard_normal(coarse, dtype=np.float32) * np.float32(1.16)
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


@cache
def leaf_blades() -> tuple[Array, ...]:
    """Two-channel float32 sprites: brightness, and relief in metres. Both are 0 off the blade."""
    rng = np.random.default_rng(0)
    along, across = np.meshgrid(*(np.linspace(-1.03, 1.03, size) for size in LEAF_SIZE))
    outline = np.maximum(1 - along**2, 0) ** 0.8 * (1 - 0.22 * along) * 0.96
    inside = np.abs(across) < outline * (1 + 0.03 * np.sin(60 * along))
    veins = np.cos(17 * (along - 0.55 * np.abs(across)))
    blades = []
    for fold in np.linspace(-1, 1, 8):
        brightness = (
            1
            + 0.2 * fold * np.tanh(8 * across)
            + 0.3 * np.exp(-((across / 0.05) ** 2))
            + 0.1 * np.maximum(veins, 0) ** 8
            + 0.1 * smooth_noise(rng, along.shape, (25, 35))
            + 0.03 * smooth_noise(rng, along.shape, (4, 4))
        )
        relief = 0.005 * fold * np.abs(across) + rng.uniform(-0.006, 0.006) * along**2
        blades.append((np.dstack([brightness, relief]) * inside[..., None]).astype(np.float32))
    return tuple(blades)


@cache
def fruit_skin() -> Array:
    """Three float32 channels: streaks of blush, pale dots, and the dappled shadow of leaves."""
    rng, shape = np.random.default_rng(1), (2 * SKIN_SIZE, 2 * SKIN_SIZE)
    streaks = 0.07 * smooth_noise(rng, shape, (40, 3)) + 0.1 * smooth_noise(rng, shape, (30, 25))
    dots = 0.16 * (smooth_noise(rng, shape, (2, 2)) > 2.3) + 0.02 * smooth_noise(rng, shape, (3, 3))
    dapple = np.clip(0.85 + 0.6 * smooth_noise(rng, shape, (45, 45)), 0.25, 1)
    return np.dstack([streaks, dots, dapple]).astype(np.float32)


@cache
def backdrop() -> Image:
    """The next row, out of focus, between grass and sky. It repeats sideways."""
    rng = np.random.default_rng(2)
    rows, columns = int(BACKDROP_HEIGHT * BACKDROP_PIXELS_PER_METRE), 768
    height = np.linspace(BACKDROP_HEIGHT, 0, rows)[:, None] - 1.0
    clumps = smooth_noise(rng, (rows, columns), (45, 45))
    leaves = smooth_noise(rng, (rows, columns), (7, 9))
    image = np.multiply.outer(np.clip(1 + 0.25 * clumps + 0.3 * leaves, 0.25, 2), (58, 88, 46))
    image[height + 0.3 * clumps - 0.25 * leaves > 2.45] = SKY
    grass = np.multiply.outer(1 + 0.12 * smooth_noise(rng, (rows, columns), (9, 2)), (104, 136, 66))
    image = np.where((height + 0.08 * clumps < 0.3)[..., None], grass, image)
    return cv2.GaussianBlur(np.clip(image, 0, 255).astype(np.uint8), (0, 0), 1.0)
