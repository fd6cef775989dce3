"""A mask for every box, from a teacher."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from picking_perception.core.arrays import Bools, Floats, Image
from picking_perception.core.detections import Detections
from picking_perception.detection.masks import MASK_GRID, moved_masks
from picking_perception.sources.images import read_image
from picking_perception.training import teachers


def chosen_teacher(*, sam: bool) -> tuple[str, teachers.Teacher]:
    """Its name too. Boxes are the main thing, so a missing download does not stop the job."""
    if sam:
        try:
            return "SAM 2.1", teachers.sam_teacher()
        except (ImportError, OSError, AttributeError) as error:
            logging.getLogger(__name__).warning(
                "outlines are drawn by the apple model, which suits only round fruit. For better "
                "ones, install the [train] extra and let it download %s: %s",
                *(teachers.SAM, str(error).strip().partition("\n")[0]),
            )
    return "the apple model", teachers.apple_teacher()


def with_masks(
    found: Mapping[Path, Detections], teacher: teachers.Teacher
) -> dict[Path, Detections]:
    """`found` is by the image's file. A sheet is filled from as many images as that takes."""
    cells, masks = _cells(found), list[Bools]()
    total = sum(map(len, found.values()))
    with tqdm(desc="outlining", total=total, unit=" fruit", mininterval=1) as progress:
        while sheet := list(islice(cells, teachers.CELLS_ON_A_SHEET)):
            boxes = np.array([box for _, box in sheet])
            signed = teacher([cell for cell, _ in sheet], boxes) - np.float32(0.5)
            whole = np.tile([0.0, 0.0, teachers.CELL, teachers.CELL], (len(sheet), 1))
            masks.extend(moved_masks(signed, whole, teachers.boxes_in_cells(boxes)))
            progress.update(len(sheet))
    rest, shape = iter(masks), (-1, MASK_GRID, MASK_GRID)
    return {
        path: replace(own, masks=np.array(list(islice(rest, len(own))), bool).reshape(shape))
        for path, own in found.items()
    }


def _cells(found: Mapping[Path, Detections]) -> Iterator[tuple[Image, Floats]]:
    for path, own in found.items():
        image = read_image(path)
        yield from ((teachers.cell_of(image, box), box) for box in own.boxes)
