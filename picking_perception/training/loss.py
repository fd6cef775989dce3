"""Which cells answer for which fruit (task-aligned assignment, Feng et al. 2021), and the loss."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, complete_box_iou_loss

from picking_perception.training.network import STRIDES, Predictions

_CELLS_FOR_EACH_FRUIT = 9
_BOX_WEIGHT = 4.0


@torch.no_grad()
def _assign(scores: Tensor, boxes: Tensor, centers: Tensor, truth: Tensor) -> tuple[Tensor, ...]:
    """The chosen cells of one image, the row of `truth` for each, and the score it should give."""
    middle, half = (truth[:, None, :2] + truth[:, None, 2:4]) / 2, truth[:, 2:4] - truth[:, :2]
    # A fruit smaller than a cell may hold no cell's centre; it takes the ones next to it.
    half = (half[:, None] / 2).clamp(min=0.75 * STRIDES[0])
    inside = ((centers - middle).abs() < half).all(dim=2)
    overlap = box_iou(truth[:, :4], boxes) * inside
    fitness = scores.T[truth[:, 4].long()].sqrt() * overlap**4
    best = fitness.topk(_CELLS_FOR_EACH_FRUIT, dim=1).indices
    chosen_overlap = torch.zeros_like(overlap).scatter_(1, best, overlap.gather(1, best))
    strongest, owners = chosen_overlap.max(dim=0)
    cells = strongest.nonzero()[:, 0]
    owners = owners[cells]
    owned = torch.zeros_like(fitness)
    owned[owners, cells] = fitness[owners, cells]
    quality = owned[owners, cells] / owned.amax(dim=1)[owners].clamp(min=1e-20)
    return cells, owners, quality * overlap.amax(dim=1)[owners]


def _emphasis(truth: Tensor) -> float:
    return math.sqrt(max(6 / (len(truth) + 1), 1))


def detection_loss(predictions: Predictions, truths: Sequence[Tensor]) -> Tensor:
    """`truths` has, for each image, rows of x1, y1, x2, y2 and class."""
    logits, boxes, centers = predictions
    wanted = torch.zeros_like(logits)
    wanted_boxes = boxes.detach().clone()
    for image, truth in enumerate(truths):
        if len(truth):
            cells, owners, quality = _assign(logits[image].sigmoid(), boxes[image], centers, truth)
            wanted[image, cells, truth[owners, 4].long()] = quality
            wanted_boxes[image, cells] = truth[owners, :4]
    # A close-up holds few fruit, and would count for little beside a view of many small ones.
    emphasis = torch.tensor([_emphasis(truth) for truth in truths], device=logits.device)[:, None]
    weights = wanted.sum(dim=2) * emphasis
    chosen = weights > 0
    box_loss: Tensor = complete_box_iou_loss(boxes[chosen], wanted_boxes[chosen]) @ weights[chosen]
    score_loss = functional.binary_cross_entropy_with_logits(
        logits, wanted, emphasis[..., None], reduction="sum"
    )
    return (score_loss + _BOX_WEIGHT * box_loss) / weights.sum().clamp(min=len(truths))
