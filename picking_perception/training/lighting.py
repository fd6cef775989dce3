"""Random light, optics and sensors, so that a model outlives the camera it was trained on."""

import math

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Image

_LEVELS = np.arange(256.0)


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def motion_blurred(image: Image, length: float, angle: float) -> Image:
    """The image smeared over `length` pixels in the direction `angle`."""
    reach = math.ceil(length / 2)
    steps = np.linspace(-length / 2, length / 2, 8 * reach + 1)
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    rows, columns = (np.rint(reach + steps * f(angle)).astype(int) for f in (math.sin, math.cos))
    np.add.at(kernel, (rows, columns), 1 / len(steps))
    return cv2.filter2D(image, -1, kernel)


def _shifted(image: Image, random: np.random.Generator, tones: Floats, true_color: bool) -> Image:
    """Another hue and saturation, with each pixel's brightness looked up in `tones`."""
    hue_range, saturations = (0.025, (0.8, 1.25)) if true_color else (0.25, (0.55, 1.6))
    # Mostly small, or an orange could not be told from an apple.
    hue = (_LEVELS + random.triangular(-hue_range, 0, hue_range) * 180 / math.tau).round() % 180
    saturation = _LEVELS * log_uniform(random, *saturations)
    table = np.stack([hue, saturation, tones], axis=1).clip(0, 255).astype(np.uint8)
    return cv2.cvtColor(
        cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table[None]), cv2.COLOR_HSV2RGB
    )


def _exposed(image: Image, random: np.random.Generator, true_color: bool) -> Image:
    dusk, glare = random.random(2) < (0.2, 0.12)
    gain = log_uniform(random, 0.18, 0.6) if dusk else log_uniform(random, 0.7, 1.3)
    balance = np.exp(random.normal(0, 0.02 if true_color else 0.13 if dusk else 0.05, 3))
    veil = random.uniform(0.05, 0.35) if glare else 0.0
    gamma = log_uniform(random, 0.75, 2.0 if random.random() < 0.3 else 1.3)
    tones = 255 * (_LEVELS / 255) ** gamma * gain
    # Applied to each channel, the tone curve would turn orange into red.
    of_brightness, of_channels = (tones, _LEVELS) if true_color else (_LEVELS, tones)
    table = (255 * veil + (1 - veil) * of_channels[:, None] * balance).clip(0, 255)
    return cv2.LUT(_shifted(image, random, of_brightness, true_color), table.astype(np.uint8)[None])


def _unevenly_lit(image: Image, random: np.random.Generator) -> Image:
    """Patches of shade, or the pool of a lamp."""
    patches = random.integers(2, 9)
    light = random.uniform(40, 170, (patches, patches, 1)).repeat(3, axis=2).astype(np.uint8)
    smooth = cv2.resize(light, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return cv2.multiply(image, smooth, scale=1 / 128)


def _through_lens(image: Image, random: np.random.Generator) -> Image:
    choice = random.random()
    if choice < 0.15:
        return motion_blurred(image, random.uniform(3, 13), random.uniform(0, math.pi))
    if choice < 0.25:
        return cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 1.5))
    if choice < 0.4:
        soft, amount = (
            cv2.GaussianBlur(image, (0, 0), random.uniform(1, 3)),
            random.uniform(0.4, 1.5),
        )
        return cv2.addWeighted(image, 1 + amount, soft, -amount, 0)
    return image


def recolored(image: Image, random: np.random.Generator, *, true_color: bool) -> Image:
    """Another hue, saturation and exposure, and no more: the papers' augmentation."""
    return _shifted(image, random, _LEVELS * log_uniform(random, 1 / 1.5, 1.5), true_color)


def relit(image: Image, random: np.random.Generator, *, true_color: bool) -> Image:
    """The same scene on another day and camera. `true_color` keeps each fruit's ripeness."""
    image = _through_lens(image, random)
    if random.random() < 0.85:
        image = _exposed(image, random, true_color)
    if random.random() < 0.2:
        image = _unevenly_lit(image, random)
    if random.random() < 0.25:
        noise, strength = random.integers(0, 256, image.shape, np.uint8), random.uniform(0.02, 0.1)
        image = cv2.addWeighted(image, 1, noise, strength, -127.5 * strength)
    if random.random() < 0.15:
        _, data = cv2.imencode(
            ".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 80))]
        )
        image = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return image
