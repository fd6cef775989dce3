"""What a network should find in one training view."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Truth(NamedTuple):
    boxes: Tensor
    """(n, 4): x1, y1, x2, y2 in the view's pixels."""
    classes: Tensor
    masks: Tensor
    scene: Tensor
    """Both as in View."""

    def to(self, device: torch.device) -> "Truth":
        return Truth(*(part.to(device) for part in self))

    @property
    def outlined(self) -> Tensor:
        return self.masks.flatten(1).any(dim=1).bool()

    def masks_within(self, regions: Tensor, rows: Tensor, side: int) -> Tensor:
        """How much of each cell of a grid over each region is covered by that row's fruit."""
        low, high = self.boxes[rows, None, :2], self.boxes[rows, None, 2:]
        steps = (torch.arange(side, device=regions.device)[:, None] + 0.5) / side
        points = regions[:, None, :2] + steps * (regions[:, None, 2:] - regions[:, None, :2])
        x, y = (2 * (points - low) / (high - low) - 1).unbind(2)
        grid = torch.stack([x[:, None].expand(-1, side, -1), y[..., None].expand(-1, -1, side)], 3)
        return functional.grid_sample(self.masks[rows, None] / 255, grid, align_corners=False)[:, 0]
