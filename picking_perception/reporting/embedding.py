"""Pictures inside a page."""

import base64
import math

import cv2

from picking_perception.core.arrays import Image

_JPEG_QUALITY = 75


def embedded(image: Image, longest_side: int) -> str:
    """As a JPEG in Base64, made smaller if need be."""
    scale = min(1.0, longest_side / max(image.shape))
    size = [math.ceil(side * scale) for side in image.shape[1::-1]]
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    _, data = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return base64.b64encode(data.tobytes()).decode()
