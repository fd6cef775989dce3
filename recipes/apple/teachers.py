"""Two large models that label what the small one learns: DINOv2 and SAM 2.1."""

from functools import cache

import cv2
import numpy as np
import torch
import transformers

PATCH = 14
"""Pixels for each of DINOv2's features."""
CELL, MARGIN = 128, 1.4
"""An outline is a CELL x CELL grid over its box, grown by MARGIN."""
_SHEET = 1024
CELLS_ON_A_SHEET = (_SHEET // CELL) ** 2
_MEAN, _SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def _normalized(image):
    return torch.from_numpy((image / np.float32(255) - _MEAN) / _SPREAD).permute(2, 0, 1)[None]


@cache
def _model(kind, name):
    torch.set_grad_enabled(False)
    return getattr(transformers, kind).from_pretrained(name).eval()


def patch_features(image, longer_side):
    """DINOv2's features, (rows, columns, 384), of the image scaled to about that size."""
    rows, columns = (
        max(round(side * longer_side / max(image.shape) / PATCH), 1) for side in image.shape[:2]
    )
    scaled = cv2.resize(image, (columns * PATCH, rows * PATCH), interpolation=cv2.INTER_CUBIC)
    model = _model("Dinov2Model", "facebook/dinov2-small").bfloat16()
    tokens = model(_normalized(scaled).bfloat16()).last_hidden_state[0, 1:]
    return tokens.reshape(rows, columns, -1).half().numpy()


def cell_to_image(box):
    """The affine map from the pixels of a box's cell to the image's."""
    middle, step = (box[:2] + box[2:]) / 2, np.full(2, (box[2:] - box[:2]).max() * MARGIN / CELL)
    return np.column_stack([np.diag(step), middle - step * (CELL - 1) / 2 - 0.5])


def cell_of(image, box):
    move = cell_to_image(box)
    if (shrink := move[0, 0]) > 1.5:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 * shrink)
    return cv2.warpAffine(image, move, (CELL, CELL), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)


def outlines(cells, boxes):
    """SAM 2.1's mask, and its own estimate of the mask's IoU, for up to a sheet of cells.

    The encoder is slow and fruit are small, so it is shown all the cells side by side.
    """
    sam = _model("Sam2Model", "facebook/sam2.1-hiera-tiny")
    across = _SHEET // CELL
    corners = CELL * np.array([(n % across, n // across) for n in range(len(cells))])
    sheet = np.zeros((_SHEET, _SHEET, 3), np.uint8)
    for (x, y), cell in zip(corners, cells, strict=True):
        sheet[y : y + CELL, x : x + CELL] = cell
    with torch.autocast("cpu"):
        *fine, coarse = (level.float() for level in sam.get_image_embeddings(_normalized(sheet)))

    def parts(grid):
        span = grid.shape[-1] // across
        starts = corners // CELL * span
        return torch.cat([grid[:, :, y : y + span, x : x + span] for x, y in starts])

    sides = boxes[:, 2:] - boxes[:, :2]
    halves = CELL / 2 / MARGIN * sides / sides.max(axis=1, keepdims=True)
    prompts = np.hstack([corners + CELL / 2 - halves, corners + CELL / 2 + halves])
    sparse, no_mask = sam.prompt_encoder(None, None, torch.tensor(prompts[:, None]).float(), None)
    logits, quality, *_ = sam.mask_decoder(
        image_embeddings=parts(coarse),
        image_positional_embeddings=parts(sam.get_image_wide_positional_embeddings()),
        sparse_prompt_embeddings=sparse,
        dense_prompt_embeddings=parts(no_mask[:1]),
        multimask_output=False,
        high_resolution_features=[parts(level) for level in fine],
    )
    masks = torch.nn.functional.interpolate(logits[:, 0], CELL, mode="bicubic")[:, 0] > 0
    return masks.numpy(), quality.flatten().numpy()
