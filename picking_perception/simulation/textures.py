"""Generated textures: leaf blades, fruit skin and the next row of trees."""

from functools import cache

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Image

LEAF_SIZE = (96, 56)
SKIN_SIZE = 128
BACKDROP_PIXELS_PER_METRE = 200
BACKDROP_WIDTH, BACKDROP_HEIGHT, BACKDROP_TOP = 2.5, 12.0, 7.0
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
    streaks = 0.05 * smooth_noise(rng, shape, (25, 2)) + 0.1 * smooth_noise(rng, shape, (30, 25))
    dots = 0.16 * (smooth_noise(rng, shape, (2, 2)) > 2.3) + 0.02 * smooth_noise(rng, shape, (3, 3))
    dapple = np.clip(0.85 + 0.6 * smooth_noise(rng, shape, (45, 45)), 0.25, 1)
    return np.dstack([streaks, dots, dapple]).astype(np.float32)


@cache
def backdrop() -> Image:
    """The next row, out of focus, between grass and sky. It repeats sideways."""
    rng, scale = np.random.default_rng(2), BACKDROP_PIXELS_PER_METRE
    rows, columns = int(BACKDROP_HEIGHT * scale), int(BACKDROP_WIDTH * scale)
    grass = 1 + 0.1 * smooth_noise(rng, (rows, columns), (6, 2))
    image = np.multiply.outer(grass, (104, 132, 66)).astype(np.uint8)
    ground = int(BACKDROP_TOP * scale)
    image[: ground - int(0.1 * scale)] = (24, 36, 22)
    image[: ground - int(2.5 * scale)] = SKY
    sunlight = 0.85 + 0.2 * smooth_noise(rng, (rows, columns), (60, 60))
    heights = np.minimum(rng.uniform(0.1, 3.0, 9000), rng.normal(2.9, 0.2, 9000))
    for y in (ground - heights * scale).astype(int).tolist():
        x, angle = int(rng.integers(columns)), rng.uniform(0, 180)
        color = np.multiply((70, 106, 54), sunlight[y, x] * rng.uniform(0.5, 1.4)).tolist()
        for shift in (-columns, 0, columns):
            cv2.ellipse(image, (x + shift, y), (9, 4), angle, 0, 360, color, cv2.FILLED)
    return cv2.GaussianBlur(image, (0, 0), 1.2)
