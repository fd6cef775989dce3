"""From a network's logits for each material to a scene map."""

import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.core.scene import Material, SceneMap
from picking_perception.detection.resize import Resize

MARGINS = {Material.LEAF: 0.9, Material.FRUIT: 0.0, Material.PERSON: 0.5, Material.SKY: 0.0}
"""In log-odds: by how much each must beat RIGID and the others."""


def scene_map(logits: Array, resize: Resize) -> SceneMap:
    """`logits` (materials, rows, columns) cover the network's whole input, padding included."""
    best, cells = logits[Material.RIGID], np.full(logits.shape[1:], Material.RIGID, np.uint8)
    # Several times quicker than argmax along a short axis.
    for material, margin in MARGINS.items():
        own = logits[material] - np.float32(margin)
        np.copyto(cells, np.uint8(material), where=own > best)
        best = np.maximum(best, own)
    (across, down), (x, y) = np.divide(resize.frame, resize.scaled).tolist(), resize.corner
    stride = resize.network[0] / logits.shape[2]
    return SceneMap(cells, (stride * across, stride * down), (-x * across, -y * down))
