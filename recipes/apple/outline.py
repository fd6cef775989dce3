"""Model-labels an outline for each box of a COCO file, with Segment Anything (ViT-B).

    python recipes/apple/outline.py DATA/apple/train.json outlines.npy

The encoder is slow and fruit are small, so it is shown a sheet of 100 crops at a time. The result
holds a mask for each annotation, on a CELL x CELL grid over its box grown by MARGIN.
"""

import json
import sys
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

CELL, CELLS_ACROSS, MARGIN = 96, 10, 1.25
SHEET, PATCH = 1024, 16


def cell_to_image(bbox):
    """The affine map from a cell's pixels to the image's."""
    x, y, width, height = bbox
    across, down = width * MARGIN / CELL, height * MARGIN / CELL
    left, top = x - width * (MARGIN - 1) / 2, y - height * (MARGIN - 1) / 2
    return np.array([[across, 0, left + across / 2 - 0.5], [0, down, top + down / 2 - 0.5]])


def outline_sheet(sam, crops):
    import torch

    corners = [(CELL * (n % CELLS_ACROSS), CELL * (n // CELLS_ACROSS)) for n in range(len(crops))]
    sheet = np.zeros((SHEET, SHEET, 3), np.float32)
    for (x, y), crop in zip(corners, crops, strict=True):
        sheet[y : y + CELL, x : x + CELL] = (crop / 255 - (0.485, 0.456, 0.406)) / 0.226
    with torch.autocast("cpu"):
        features = sam.get_image_embeddings(torch.from_numpy(sheet).permute(2, 0, 1)[None]).float()

    def cells(grid):
        span, starts = CELL // PATCH, np.array(corners) // PATCH
        return torch.cat([grid[:, :, y : y + span, x : x + span] for x, y in starts])

    inset = CELL * (1 - 0.92 / MARGIN) / 2
    boxes = [[[x + inset, y + inset, x + CELL - inset, y + CELL - inset]] for x, y in corners]
    prompts, no_mask = sam.prompt_encoder(None, None, torch.tensor(boxes), None)
    logits = sam.mask_decoder(
        image_embeddings=cells(features),
        image_positional_embeddings=cells(sam.get_image_wide_positional_embeddings()),
        sparse_prompt_embeddings=prompts,
        dense_prompt_embeddings=cells(no_mask[:1]),
        multimask_output=False,
    )[0][:, 0]
    return torch.nn.functional.interpolate(logits, CELL, mode="bicubic")[:, 0].numpy() > 0


def main(labels, out):
    import torch
    from tqdm import trange
    from transformers import SamModel

    coco = json.loads(labels.read_bytes())
    paths = {image["id"]: labels.parent / image["file_name"] for image in coco["images"]}
    read = lru_cache(4)(lambda image_id: cv2.imread(str(paths[image_id]))[..., ::-1].copy())
    sam = SamModel.from_pretrained("facebook/sam-vit-base").eval()
    torch.set_grad_enabled(False)
    masks, flags = [], cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    for start in trange(0, len(coco["annotations"]), CELLS_ACROSS**2):
        crops = [
            cv2.warpAffine(
                read(box["image_id"]), cell_to_image(box["bbox"]), (CELL, CELL), flags=flags
            )
            for box in coco["annotations"][start : start + CELLS_ACROSS**2]
        ]
        masks.extend(outline_sheet(sam, crops))
    np.save(out, np.array(masks))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
