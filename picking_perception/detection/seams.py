"""What overlapping tiles of several scales found, joined so that each fruit has one box."""

from collections.abc import Sequence

import numpy as np

from picking_perception.core.arrays import Bools, Floats
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections, box_areas, box_offsets, overlapping_pairs
from picking_perception.detection.tiling import Tile

_EDGE = 0.006
"""A box that ends within this share of a tile's side from its edge is taken as cut by it."""
_CORE_SLACK = 0.25
"""In box widths. Two tiles place a fruit's middle differently, and one of them must keep it."""
_SAME_IOU = 0.45
_PIECE_SHARE = 0.8


def joined(tiles: Sequence[Tile], results: Sequence[Detections], crop: Crop) -> Detections:
    """`results` are in the photo's pixels. What one tile tells apart stays apart."""
    own = [found[_is_own(tile, found.boxes)] for tile, found in zip(tiles, results, strict=True)]
    found, sources = Detections.of_all(own), np.repeat(range(len(own)), list(map(len, own)))
    order = np.argsort(-found.scores, kind="stable")
    found, sources = found[order], sources[order]
    scales = np.array([tile.fruit_sizes[0] for tile in tiles])[sources]
    classes, areas = found.classes, box_areas(found.boxes)

    best, other, shared = overlapping_pairs(found.boxes)
    same = shared > _SAME_IOU * (areas[best] + areas[other] - shared)
    # Seen from too near, a calyx or a patch of skin may pass for a fruit.
    is_fruit = np.array([kind.ripe and not kind.group for kind in crop.classes])
    piece = (scales[best] > scales[other]) & (shared > _PIECE_SHARE * areas[other])
    piece &= box_offsets(found.boxes[other], found.boxes[best]) < 1
    piece &= is_fruit[classes[best]] | (classes[best] == classes[other])
    repeats = (same | piece) & (best < other) & (sources[best] != sources[other])
    # A defect and the item under it both stay, for grading.
    repeats &= crop.defective[classes[best]] == crop.defective[classes[other]]

    kept = np.ones(len(found), bool)
    for row, repeat in sorted(zip(best[repeats].tolist(), other[repeats].tolist(), strict=True)):
        kept[repeat] &= not kept[row]
    return found[kept]


def _is_own(tile: Tile, boxes: Floats) -> Bools:
    """Whether a box is whole, in the tile's core, and of a size that the tile answers for."""
    middles, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    slack, sizes = _CORE_SLACK * sides, sides.max(axis=1)
    in_core = (middles + slack >= tile.core[:2]) & (middles - slack <= tile.core[2:])
    margin = _EDGE * max(np.subtract(tile.box[2:], tile.box[:2]))
    cut = (abs(boxes - tile.box) < margin) & np.not_equal(tile.box, tile.core)
    least, most = tile.fruit_sizes
    return np.asarray(in_core.all(axis=1) & ~cut.any(axis=1) & (sizes >= least) & (sizes <= most))
