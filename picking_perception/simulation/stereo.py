"""The faults of a stereo depth camera such as the RealSense D435."""

from dataclasses import dataclass

import cv2
import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.simulation.textures import smooth_noise

_DISPARITY_STEP = 1 / (32 * 425 * 0.05)
"""In 1/m: a 32nd of a pixel, at the D435's focal length and baseline."""
_REFERENCE_FOCAL_LENGTH = 610.0


@dataclass(frozen=True, kw_only=True)
class Stereo:
    noise: float = 0.004
    """The deviation at 1 m, in metres. It grows with the square of the distance."""
    repeating: float = 0.4
    """The share of the noise's variance that is the same in every frame."""
    holes: float = 0.05
    """The share of pixels lost in blobs, besides those in shadows and at edges."""
    baseline: float = 0.05
    """Nearer things hide a strip beside them from the second imager. 0: no such shadows."""
    flying: float = 0.5
    """The share of pixels at an edge that land between its two sides."""
    range: tuple[float, float] = (0.2, 6.0)

    def pattern(self, rng: np.random.Generator, shape: tuple[int, ...], fx: float) -> Array:
        """Noise of deviation 1: ripples a few pixels wide, on swells as wide as a fruit."""
        scale = fx / _REFERENCE_FOCAL_LENGTH
        ripples = smooth_noise(rng, shape, (6 * scale, 6 * scale))
        swells = smooth_noise(rng, shape, (50 * scale, 50 * scale))
        return cv2.addWeighted(ripples, 0.85**0.5, swells, 0.15**0.5, 0)

    def measure(
        self, depth: Array, fx: float, fixed_pattern: Array, rng: np.random.Generator
    ) -> Array:
        """The uint16 millimetres that the camera reports for an exact float32 `depth`."""
        nearness = 1 / depth
        lost = (depth < self.range[0]) | (depth > self.range[1]) | self._shadows(nearness, fx)
        blobs = smooth_noise(rng, depth.shape, (fx / 70, fx / 70)) + 0.5 * fixed_pattern
        lost |= blobs > np.quantile(blobs[::8, ::8], 1 - self.holes) if self.holes else False

        window = np.ones((3, 3), np.uint8)
        front, back = cv2.dilate(nearness, window), cv2.erode(nearness, window)
        edge = np.flatnonzero(front - back > 0.03 * front)
        chance, mix = rng.random((2, len(edge)), dtype=np.float32)
        flying = edge[chance < self.flying]
        mix = mix[: len(flying)]
        nearness.ravel()[flying] = mix * front.ravel()[flying] + (1 - mix) * back.ravel()[flying]
        lost.ravel()[edge[chance > 1 - self.flying / 3]] = True

        nearness += cv2.addWeighted(
            fixed_pattern,
            self.noise * self.repeating**0.5,
            self.pattern(rng, depth.shape, fx),
            self.noise * (1 - self.repeating) ** 0.5,
            0,
        )
        steps = np.maximum(np.rint(nearness / _DISPARITY_STEP), 16)
        return np.asarray(np.rint(1000 / _DISPARITY_STEP / steps) * ~lost, dtype=np.uint16)

    def _shadows(self, nearness: Array, fx: float) -> Array:
        """Pixels that the right imager cannot see, because one further right lands left of them."""
        landing = np.arange(nearness.shape[1], dtype=np.float32) - nearness * (fx * self.baseline)
        leftmost = np.minimum.accumulate(landing[:, ::-1], axis=1)[:, ::-1]
        return np.asarray(landing > leftmost + 1)
