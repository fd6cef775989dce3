"""Telling near-duplicate pictures by their thumbnails."""

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Image

ALIKE = 0.9
"""The correlation of two textures above which they show the same view, to about 2% of its width."""
_THUMBNAIL = 16
_MOST_CHANGE = 0.55
"""Of a thumbnail's pixel, as a share of the mean brightness. More is a fruit that came or went."""


def texture_of(image: Image) -> Floats:
    """The image's coarse texture, without its brightness, contrast and overall shading."""
    small = _thumbnail(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    texture = small - cv2.blur(small, (3, 3))
    return np.asarray(texture / (np.linalg.norm(texture) + 1e-3), np.float32)


class DistinctPictures:
    """Remembers a stream's pictures, but for those that repeat an earlier one."""

    def __init__(self) -> None:
        self._textures = np.empty((0, _THUMBNAIL**2), np.float32)
        self._kept: list[tuple[str, Floats]] = []

    def repeated_by(self, name: str, image: Image) -> str | None:
        """The name of the picture that this one repeats. With none, this one is remembered."""
        texture, colors = texture_of(image).ravel(), _thumbnail(image)
        colors /= colors.mean() + 1
        # By distance, and not by product, so that two blank pictures are alike too.
        correlations = 1 - np.square(self._textures - texture).sum(axis=1) / 2
        for row in np.flatnonzero(correlations > ALIKE):
            earlier, its_colors = self._kept[row]
            if np.abs(colors - its_colors).max() < _MOST_CHANGE:
                return str(earlier)
        self._textures = np.vstack([self._textures, texture])
        self._kept.append((name, colors))
        return None


def _thumbnail(image: Image) -> Floats:
    return cv2.resize(image, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
