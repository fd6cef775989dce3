"""Networks that outline the fruit in given boxes, for `label` and for the shipped models' recipes.

Each fruit is shown alone, in a square cell of its own, so its size in the photo does not matter.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch

from picking_perception.core.arrays import Bools, Floats, Image
from picking_perception.core.detections import box_iou
from picking_perception.detection.model import model_path
from picking_perception.training.fit import has_bfloat16
from picking_perception.training.stored import stored_shortlist

CELL, MARGIN = 128, 1.4
"""An outline is a CELL x CELL grid over its box, grown by MARGIN."""
SAM = "facebook/sam2.1-hiera-tiny"
_SHEET = 1024
CELLS_ON_A_SHEET = (_SHEET // CELL) ** 2
_MEAN, _SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_APPLE_CELL = 64
"""A fruit is then about as large as those that `apple` learnt from."""

Teacher = Callable[[Sequence[Image], Floats], Bools]
"""From up to a sheet of cells, and their boxes in the photos, to a mask for each cell."""


def normalized(image: Image) -> torch.Tensor:
    return torch.from_numpy((image / 255 - _MEAN) / _SPREAD).float().permute(2, 0, 1)[None]


@cache
def published_model(kind: str, name: str) -> Any:
    """Downloaded from Hugging Face at its first use."""
    import transformers

    return getattr(transformers, kind).from_pretrained(name).eval()


def cell_to_image(box: Floats) -> Floats:
    """The affine map from the pixels of a box's cell to the image's."""
    middle, step = (box[:2] + box[2:]) / 2, np.full(2, (box[2:] - box[:2]).max() * MARGIN / CELL)
    return np.column_stack([np.diag(step), middle - step * (CELL - 1) / 2 - 0.5])


def cell_of(image: Image, box: Floats) -> Image:
    move = cell_to_image(box)
    if (shrink := move[0, 0]) > 1.5:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 * shrink)
    return cv2.warpAffine(image, move, (CELL, CELL), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)


def boxes_in_cells(boxes: Floats) -> Floats:
    sides = boxes[:, 2:] - boxes[:, :2]
    halves = CELL / 2 / MARGIN * sides / sides.max(axis=1, keepdims=True)
    return np.hstack([CELL / 2 - halves, CELL / 2 + halves])


@torch.no_grad()
def sam_outlines(cells: Sequence[Image], boxes: Floats) -> tuple[Bools, Floats]:
    """SAM 2.1's mask, and its own estimate of the mask's IoU, for up to a sheet of cells.

    The encoder is slow and fruit are small, so it is shown all the cells side by side.
    """
    sam = published_model("Sam2Model", SAM)
    across = _SHEET // CELL
    corners = CELL * np.array([(n % across, n // across) for n in range(len(cells))])
    sheet = np.zeros((_SHEET, _SHEET, 3), np.uint8)
    for (x, y), cell in zip(corners, cells, strict=True):
        sheet[y : y + CELL, x : x + CELL] = cell
    with torch.autocast("cpu", enabled=has_bfloat16(torch.device("cpu"))):
        *fine, coarse = (level.float() for level in sam.get_image_embeddings(normalized(sheet)))

    def parts(grid: torch.Tensor) -> torch.Tensor:
        span = grid.shape[-1] // across
        starts = corners // CELL * span
        return torch.cat([grid[:, :, y : y + span, x : x + span] for x, y in starts])

    prompts = boxes_in_cells(boxes) + np.tile(corners, 2)
    sparse, no_mask = sam.prompt_encoder(None, None, torch.tensor(prompts[:, None]).float(), None)
    logits, quality, *_ = sam.mask_decoder(
        image_embeddings=parts(coarse),
        image_positional_embeddings=parts(sam.get_image_wide_positional_embeddings()),
        sparse_prompt_embeddings=sparse,
        dense_prompt_embeddings=parts(no_mask[:1]),
        multimask_output=False,
        high_resolution_features=[parts(level) for level in fine],
    )
    return _masks(logits[:, 0]), quality.flatten().numpy()


def sam_teacher() -> Teacher:
    """Raises ImportError or OSError now, and not after the work, where SAM cannot be had."""
    published_model("Sam2Model", SAM)
    return lambda cells, boxes: sam_outlines(cells, boxes)[0]


def apple_teacher() -> Teacher:
    """The shipped model's masks: they need no download, but suit only round fruit."""
    network = stored_shortlist(model_path("apple")).network

    @torch.no_grad()
    def outlines(cells: Sequence[Image], boxes: Floats) -> Bools:
        small = [cv2.resize(c, (_APPLE_CELL,) * 2, interpolation=cv2.INTER_AREA) for c in cells]
        seen = network(torch.from_numpy(np.stack(small)))
        given = boxes_in_cells(boxes) * _APPLE_CELL / CELL
        pairs = zip(given, seen.boxes.numpy(), strict=True)
        fits = torch.tensor(np.vstack([box_iou(box[None], own) for box, own in pairs])).float()
        # Only places that were taught a fruit have a meaningful mask: those that find its box.
        shares = torch.nn.functional.normalize(fits**8 * seen.logits[..., 0].sigmoid(), p=1)
        return _masks(torch.einsum("nc,ncp,npyx->nyx", shares, *seen.masks)[:, None])

    return outlines


def _masks(logits: torch.Tensor) -> Bools:
    return (torch.nn.functional.interpolate(logits, CELL, mode="bicubic")[:, 0] > 0).numpy()
