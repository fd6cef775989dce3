"""Where a large photo is cut into tiles. It depends on sizes alone, never on what is seen.

Nothing says how large the fruit in a photo are, so it is searched at several scales: in small
tiles, in ever larger ones, and whole. Tiles answer only for fruit that fit into their overlap,
which one of them therefore sees whole, and leave larger fruit to the next scale.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from picking_perception.core.errors import SettingsError
from picking_perception.detection.model import Model
from picking_perception.detection.resize import Size

_MOST_TILES = 2000
_CAMERA_FRAME = (1920, 1200)
_LEAST_ONE_PASS_SCALE = 0.55
_TILE_SIZE = 1024
_OVERLAP = 0.2
_MOST_STEP = 3.2
"""From one scale to the next."""
_MOST_OVERVIEW = 384
"""A fruit that fills an input with a longer short side falls apart into several boxes."""
_LARGEST_FRUIT = 0.9
"""As a share of the overlap."""
_HANDOVER = 0.6
"""Two scales differ on a fruit's size, so the next starts at this share of the largest fruit."""


@dataclass(frozen=True)
class Tile:
    box: tuple[int, int, int, int]
    core: tuple[float, float, float, float]
    """What is nearer to this tile's middle than to a neighbour's. The cores fill the photo."""
    fruit_sizes: tuple[float, float]
    """The least and most that a box's longer side may be, in the photo's pixels."""
    input_size: Size


def plan_tiles(frame: Size, model: Model, tile_size: int = 0) -> list[Tile]:
    """Smallest first, and last the whole frame. Empty where the frame takes one pass."""
    network = max(model.input_sizes, key=lambda size: (min(size), -max(size)))
    if not tile_size and _suits_one_pass(frame, model):
        return []
    tile_size = tile_size or max(_TILE_SIZE, *network)
    if max(frame) <= tile_size:
        return []
    size = np.multiply(network, tile_size / max(network))
    if math.prod(np.ceil(frame / size / (1 - _OVERLAP))) > _MOST_TILES:
        raise SettingsError(
            f"a {frame[0]}x{frame[1]} image would take over {_MOST_TILES} tiles of {tile_size} px: "
            "raise tile_size"
        )
    overview = _overview_size(frame, model)
    span = max(*np.divide(frame, overview) * max(network) / tile_size, *frame / size)
    steps = math.ceil(math.log(span, _MOST_STEP))
    tiles: list[Tile] = []
    least = 0.0
    for _ in range(steps):
        most = _LARGEST_FRUIT * _OVERLAP * min(size)
        columns, rows = (_cuts(*sides) for sides in zip(frame, size, strict=True))
        tiles += [
            Tile((x1, y1, x2, y2), (left, top, right, bottom), (least, most), network)
            for (y1, y2, top, bottom), (x1, x2, left, right) in product(rows, columns)
        ]
        least, size = _HANDOVER * most, size * span ** (1 / steps)
    return [*tiles, Tile((0, 0, *frame), (0, 0, *frame), (least, math.inf), overview)]


def _suits_one_pass(frame: Size, model: Model) -> bool:
    if max(frame) <= max(_CAMERA_FRAME) and math.prod(frame) <= math.prod(_CAMERA_FRAME):
        return True
    return bool(min(np.divide(model.input_size_for(frame), frame)) >= _LEAST_ONE_PASS_SCALE)


def _overview_size(frame: Size, model: Model) -> Size:
    """The input that shows the whole frame largest, of those that are small enough."""
    limit = max(_MOST_OVERVIEW, min(map(min, model.input_sizes)))
    small = [size for size in model.input_sizes if min(size) <= limit]
    return min(small, key=lambda size: max(np.divide(frame, size)))


def _cuts(length: int, tile: float) -> list[tuple[int, int, float, float]]:
    """Along one side: where each tile starts and ends, and where its core does."""
    side = min(math.ceil(tile), length)
    count = 1 + math.ceil((length - side) / (side * (1 - _OVERLAP)))
    starts = np.linspace(0, length - side, count).round().astype(int)
    seams = [0, *((starts[1:] + starts[:-1] + side) / 2).tolist(), length]
    return [(at, at + side, seams[n], seams[n + 1]) for n, at in enumerate(starts.tolist())]
