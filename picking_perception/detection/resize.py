"""Fitting a frame into the network's input, and the way back."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Image

Size = tuple[int, int]
"""Width and height, in pixels."""

PADDING = 114
_LEAST_SCALE = 0.45
"""Shrunk further, fruit at the far end of an arm's reach become too small to find."""


def choose_input_size(frame: Size, offered: Sequence[Size], *, may_shrink: bool = True) -> Size:
    """Of the sizes shaped most like the frame, the smallest that does not shrink it too far."""

    def scale(size: Size) -> float:
        return min(size[0] / frame[0], size[1] / frame[1])

    def used_share(size: Size) -> float:
        return scale(size) ** 2 * frame[0] * frame[1] / (size[0] * size[1])

    if not may_shrink:
        return max(offered, key=lambda size: (round(scale(size) * max(frame)), used_share(size)))
    best_share = max(map(used_share, offered))
    fitting = sorted((s for s in offered if used_share(s) > 0.95 * best_share), key=scale)
    return next((size for size in fitting if scale(size) >= _LEAST_SCALE), fitting[-1])


@dataclass(frozen=True)
class Resize:
    """A frame scaled to fit the input with its shape kept, and centred in grey padding."""

    frame: Size
    network: Size
    scaled: Size
    corner: tuple[int, int]

    @classmethod
    def between(cls, frame: Size, network: Size) -> "Resize":
        scale = min(network[0] / frame[0], network[1] / frame[1])
        width, height = (max(round(side * scale), 1) for side in frame)
        return cls(
            frame, network, (width, height), ((network[0] - width) // 2, (network[1] - height) // 2)
        )

    def paint(self, image: Image, canvas: Image, *, smooth: bool = True) -> None:
        """Writes the scaled image and its padding straight into the network's input buffer."""
        (x, y), (width, height) = self.corner, self.scaled
        # Bilinear sampling skips pixels when it shrinks by more than 2; halving is exact and fast.
        while smooth and image.shape[1] > 2.5 * width and image.shape[0] > 2.5 * height:
            image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
        if image.shape[:2] == (1, 1):  # Humble's OpenCV takes a lone pixel for a vector.
            image = image.repeat(2, axis=0)
        canvas[:y] = canvas[y + height :] = canvas[:, :x] = canvas[:, x + width :] = PADDING
        cv2.resize(image, self.scaled, dst=canvas[y : y + height, x : x + width])

    def clip(self, boxes: Floats) -> Floats:
        """Boxes in the network's pixels, without what lies in the padding."""
        return (
            boxes.reshape(-1, 2, 2)
            .clip(self.corner, np.add(self.corner, self.scaled))
            .reshape(-1, 4)
        )

    def to_frame(self, boxes: Floats) -> Floats:
        """Boxes in the network's pixels, as boxes within the frame."""
        corners = (boxes.reshape(-1, 2, 2) - self.corner) * np.divide(self.frame, self.scaled)
        return np.asarray(corners.clip(0, self.frame).reshape(-1, 4))
