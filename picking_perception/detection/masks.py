"""From what a network says of outlines to a small grid over each box."""

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats
from picking_perception.detection.resize import Size

MASK_GRID = 48


def mixed_masks(prototypes: Array, mixes: Array, boxes: Floats, network: Size) -> Bools:
    """Each mask is its own mix of a few prototypes that cover the network's whole input."""
    masks = np.empty((len(boxes), MASK_GRID, MASK_GRID), bool)
    regions = boxes * (prototypes.shape[2] / network[0])
    corners = np.maximum(regions[:, :2] - 1, 0).astype(int)
    windows = np.hstack([corners, regions[:, 2:].astype(int) + 2]).tolist()
    moves, by_pixel = _moves(regions - np.tile(corners, 2)), prototypes.transpose(1, 2, 0)
    for row, (left, top, right, bottom) in enumerate(windows):
        masks[row] = _sampled(by_pixel[top:bottom, left:right] @ mixes[row], moves[row])
    return masks


def moved_masks(logits: Array, own_boxes: Floats, boxes: Floats) -> Bools:
    """Grids of logits over their own boxes, as masks over the final ones."""
    corners = own_boxes[:, None, :2]
    cells = np.maximum(own_boxes[:, None, 2:] - corners, 1e-3) / logits.shape[1]
    regions = ((boxes.reshape(-1, 2, 2) - corners) / cells).reshape(-1, 4)
    masks = list(map(_sampled, logits, _moves(regions)))
    return np.array(masks, bool).reshape(-1, MASK_GRID, MASK_GRID)


def _moves(regions: Floats) -> Floats:
    """(n, 2, 3): the affine map from a mask's cells to each region."""
    cells = (regions[:, 2:] - regions[:, :2]) / MASK_GRID
    return np.dstack([cells[..., None] * np.eye(2), regions[:, :2] + cells / 2 - 0.5])


def _sampled(logits: Array, move: Floats) -> Bools:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(logits, move, (MASK_GRID,) * 2, None, flags, cv2.BORDER_REPLICATE) > 0
