"""DINOv2's features, from which scene maps are drawn. Outlines come from `label`'s own teacher."""

import cv2
import torch

from picking_perception.training.teachers import normalized, published_model

PATCH = 14
"""Pixels for each of DINOv2's features."""


@torch.no_grad()
def patch_features(image, longer_side):
    """DINOv2's features, (rows, columns, 384), of the image scaled to about that size."""
    rows, columns = (
        max(round(side * longer_side / max(image.shape) / PATCH), 1) for side in image.shape[:2]
    )
    scaled = cv2.resize(image, (columns * PATCH, rows * PATCH), interpolation=cv2.INTER_CUBIC)
    model = published_model("Dinov2Model", "facebook/dinov2-small").bfloat16()
    tokens = model(normalized(scaled).bfloat16()).last_hidden_state[0, 1:]
    return tokens.reshape(rows, columns, -1).half().numpy()
