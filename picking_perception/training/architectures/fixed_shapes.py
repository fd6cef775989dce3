"""R-CNN's operations with no shape that depends on data, as TensorRT and CUDA graphs need."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_ROUNDS = 32
"""Suppression is exact where no chain of boxes, each hiding the next, is longer than this.
Among the proposals round one large fruit, chains of over 16 occur."""
_LEVEL_SIDES = (112, 224, 448)
"""A region this many pixels across is read from the next coarser level (Lin et al. 2017)."""
_CORNERS = ((0, 0), (1, 0), (0, 1), (1, 1))


def best_rows(count: int, scores: Tensor, *columns: Tensor) -> list[Tensor]:
    """The `count` best scores and their rows of each column. Rows of zeros fill a short list."""
    padded = [
        torch.cat([column, torch.zeros((count, *map(int, column.shape[1:]))).to(column)])
        for column in (scores, *columns)
    ]
    best, rows = padded[0].topk(count)
    return [best, *(column[rows] for column in padded[1:])]


def clipped(boxes: Tensor, size: Tensor) -> Tensor:
    return torch.minimum(boxes.clamp(min=0), torch.cat([size, size]))


def suppressed(
    boxes: Tensor, scores: Tensor, iou: float, least_side: float, groups: Tensor | None = None
) -> Tensor:
    """The scores, sorted best first, with zeros where greedy suppression drops a box."""
    x1, y1, x2, y2 = (boxes[:, side] for side in range(4))

    def shared(low: Tensor, high: Tensor) -> Tensor:
        return (torch.minimum(high[:, None], high) - torch.maximum(low[:, None], low)).clamp(min=0)

    areas, overlap = (x2 - x1) * (y2 - y1), shared(x1, x2) * shared(y1, y2)
    rank = torch.arange(len(scores), dtype=scores.dtype, device=scores.device)
    hides = (overlap * (1 + 1 / iou) > areas[:, None] + areas) & (rank[:, None] < rank)
    if groups is not None:
        hides = hides & (groups[:, None] == groups)
    kept = usable = (torch.minimum(x2 - x1, y2 - y1) >= least_side).float()[None]
    matrix = hides.float()
    for _ in range(_ROUNDS):
        kept = usable * (kept @ matrix < 0.5).float()
    return scores * kept[0]


class RegionReader:
    """torchvision's MultiScaleRoIAlign, as one GridSample on all the levels stacked in a sheet."""

    def __init__(self, levels: Sequence[Tensor], stride: int, size: Tensor) -> None:
        """Each level is half the one before. `stride` is the first's, and `size` the image's."""
        finest = levels[0]
        # Coarser levels are filled out to the sheet's width with values that are never read.
        filled = [
            torch.cat([level, finest[:, :, : level.shape[2], level.shape[3] :]], dim=3)
            for level in levels[1:]
        ]
        self._sheet = torch.cat([finest, *filled], dim=2).float()
        self._count, self._stride, self._cells = len(levels), stride, size / stride

    def __call__(self, boxes: Tensor, side: int, samples: int) -> Tensor:
        """(regions, channels, side, side), each cell the mean of `samples` squared points."""
        grid = self._grid(boxes, side * samples).reshape(1, -1, side * samples, 2)
        read = functional.grid_sample(self._sheet, grid, align_corners=True)
        pooled = functional.avg_pool2d(read, samples) if samples > 1 else read
        return pooled.reshape(int(self._sheet.shape[1]), -1, side, side).transpose(0, 1)

    def gathered(self, boxes: Tensor, side: int, samples: int) -> Tensor:
        """The same, for training. It does not export, but a CPU takes a fifth as long over it."""
        _, channels, rows, columns = self._sheet.shape
        last = boxes.new_tensor([columns - 1, rows - 1])
        grid = self._grid(boxes, side * samples).view(-1, side, samples, side, samples, 1, 2)
        places = (grid.transpose(2, 3) + 1) / 2 * last
        corners = places.floor().clamp(min=0).minimum(last - 1) + boxes.new_tensor(_CORNERS)
        weights = (1 - (places - corners).abs()).clamp(min=0).prod(dim=-1) / samples**2
        cells = (corners[..., 1] * columns + corners[..., 0]).long().flatten(3).flatten(0, 2)
        table = self._sheet[0].flatten(1).T.contiguous()
        pooled = functional.embedding_bag(
            cells, table, mode="sum", per_sample_weights=weights.reshape(cells.shape)
        )
        return pooled.view(-1, side, side, channels).permute(0, 3, 1, 2)

    def _grid(self, boxes: Tensor, points: int) -> Tensor:
        """(regions, points, points, 2), from -1 to 1 across the sheet."""
        areas = ((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))[:, None]
        shrink = areas * 0 + 1
        for threshold in _LEVEL_SIDES[: self._count - 1]:
            shrink = shrink * (1 - 0.5 * (areas >= threshold**2).float())
        steps = (torch.arange(points, device=boxes.device) + 0.5) / points
        sheet = (self._cells[0], self._cells[1] * (2 - 0.5 ** (self._count - 1)))
        axes = []
        for axis, start in enumerate((0 * shrink, 2 * self._cells[1] * (1 - shrink))):
            low, high = (boxes[:, k : k + 1] * shrink / self._stride for k in (axis, axis + 2))
            place, extent = low + steps * (high - low).clamp(min=1), self._cells[axis] * shrink
            inside = (torch.minimum(place, extent - 1) + start) * 2 / (sheet[axis] - 1) - 1
            axes.append(inside + 8 * (place > extent).float())  # Past the edge, RoIAlign reads 0.
        x, y = axes[0][:, None, :], axes[1][:, :, None]
        return torch.stack([x + 0 * y, y + 0 * x], dim=3)
