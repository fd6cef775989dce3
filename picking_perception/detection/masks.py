"""From what a network says of outlines to a small grid over each box."""

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats
from picking_perception.detection.resize import Size

MASK_GRID = 48


def mixed_masks(prototypes: Array, mixes: Array, boxes: Floats, network: Size) -> Bools:
    """Each mask is its own mix of a few prototypes that cover the network's whole input."""
    masks = np.empty((len(boxes), MASK_GRID, MASK_GRID), bool)
    for row, box in enumerate(boxes * (prototypes.shape[2] / network[0])):
        left, top = np.maximum(box[:2] - 1, 0).astype(int)
        right, bottom = box[2:].astype(int) + 2
        logits = np.tensordot(mixes[row], prototypes[:, top:bottom, left:right], 1)
        masks[row] = _sampled(logits, box - (left, top, left, top))
    return masks


def moved_masks(logits: Array, own_boxes: Floats, boxes: Floats) -> Bools:
    """Grids of logits over their own boxes, as masks over the final ones."""
    corners = own_boxes[:, None, :2]
    cells = np.maximum(own_boxes[:, None, 2:] - corners, 1e-3) / logits.shape[1]
    regions = ((boxes.reshape(-1, 2, 2) - corners) / cells).reshape(-1, 4)
    masks = list(map(_sampled, logits, regions))
    return np.array(masks, bool).reshape(-1, MASK_GRID, MASK_GRID)


def _sampled(logits: Array, region: Floats) -> Bools:
    cell = (region[2:] - region[:2]) / MASK_GRID
    move = np.column_stack([np.diag(cell), region[:2] + cell / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(logits, move, (MASK_GRID,) * 2, None, flags, cv2.BORDER_REPLICATE) > 0
