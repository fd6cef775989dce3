"""The shape and skin of one simulated apple."""

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints
from picking_perception.core.geometry import unit
from picking_perception.simulation.orchard import Fruit
from picking_perception.simulation.textures import SKIN_SIZE, fruit_skin

_CAVITY_DEPTH = 0.16
_LARGEST_RADIUS = 1.04


def _cavity(z: Array) -> Array:
    """1 at the stem and the calyx, and 0 away from them."""
    return np.asarray(np.exp((np.abs(z) - 1) * 28))


def _radius(directions: Array, bumps: Floats) -> Array:
    """The skin's distance, where the ellipsoid's is 1. No term moves the centre of volume."""
    x, y, z = directions
    shoulders = z * (1.5 - 2.5 * z * z)
    five_lobes = x * (x**4 - 10 * (x * y) ** 2 + 5 * (y * y) ** 2)
    bumpy = 1 + float(bumps[0]) * shoulders + float(bumps[1]) * five_lobes
    return np.asarray(bumpy - _CAVITY_DEPTH * _cavity(z))


def intersect_apple(
    rays: Floats, center: Floats, to_unit_sphere: Floats, bumps: Floats
) -> tuple[Ints, Array, Array]:
    """Which `rays` (n, 3) hit, their depths, and the directions (3, hits) in the fruit's axes."""
    directions = to_unit_sphere.T.astype(rays.dtype) @ rays.T
    middle = (center @ to_unit_sphere).astype(rays.dtype)
    squared = (directions * directions).sum(axis=0)
    closest = middle @ directions / squared
    nearest = directions * closest - middle[:, None]
    miss = (nearest * nearest).sum(axis=0)
    near = np.flatnonzero(miss < _LARGEST_RADIUS**2)
    directions, nearest = directions[:, near], nearest[:, near]
    squared, miss = squared[near], miss[near]
    # The radius depends on where the ray lands, so the two are found in turn.
    radius = np.ones_like(miss)
    for _ in range(2):
        points = nearest - directions * np.sqrt(np.maximum(radius**2 - miss, 0) / squared)
        points /= np.sqrt((points * points).sum(axis=0))
        radius = _radius(points, bumps)
    hit = radius**2 > miss
    depth = closest[near][hit] - np.sqrt((radius**2 - miss)[hit] / squared[hit])
    return near[hit], depth, points[:, hit]


def shade_apple(
    fruit: Fruit, row: int, directions: Array, sun: Floats, eye: Floats, *, flat: bool
) -> Array:
    """Colours (n, 3) of the skin in `directions` (3, n). All vectors are in the fruit's axes."""
    ground, blush = fruit.ground_colors[row], fruit.blush_colors[row]
    if flat:
        return np.asarray(np.clip(blush if fruit.blush[row] > 0.5 else ground, 0, 255), np.uint8)
    x, y, z = directions
    shift = int(fruit.ids[row]) * 37 % SKIN_SIZE
    around = np.abs(np.arctan2(y, x)) * (SKIN_SIZE / np.pi) + shift
    down = (1 - z) * (SKIN_SIZE / 2 - 1) + shift * 7 % SKIN_SIZE
    skin = fruit_skin().reshape(-1, 3)
    streaks, dots, dapple = skin[down.astype(int) * 2 * SKIN_SIZE + around.astype(int)].T
    cavity = _cavity(z)
    cover = float(fruit.blush[row]) + 0.3 * x + streaks - 0.7 * cavity
    redness = np.clip(2 * cover - 0.5, 0, 1)
    sunward, eyeward, halfway = np.array([sun, eye, unit(sun + eye)], np.float32) @ directions
    direct = float(fruit.light[row]) * dapple
    light = 0.38 + 0.2 * eyeward + 0.14 * sunward + 0.5 * direct * np.maximum(sunward, 0)
    light *= 1 - 0.8 * cavity**2
    gloss = 95 * direct * np.exp((halfway - 1) * 60) + 30 * np.exp((halfway - 1) * 5)
    weights = np.stack([light * (1 - redness), light * redness, gloss + 160 * dots * light], axis=1)
    palette = np.array([ground, blush, (1, 1, 1)], np.float32)
    return np.asarray(np.clip(weights @ palette, 0, 255), np.uint8)
