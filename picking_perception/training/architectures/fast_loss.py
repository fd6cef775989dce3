"""Which cells answer for which fruit (task-aligned assignment, Feng et al. 2021), and the loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, complete_box_iou_loss, roi_align

from picking_perception.core.scene import Material
from picking_perception.datasets.scene_maps import OTHER_FRUIT, UNBOXED_FRUIT, UNKNOWN
from picking_perception.detection.decode import PROTOTYPE_STRIDE
from picking_perception.training.truth import Truth

STRIDES = (8, 16, 32)
_CELLS_FOR_EACH_FRUIT = 9
_BOX_WEIGHT, _MASK_WEIGHT = 4.0, 4.0
_SCENE_WEIGHT = 3.0
_MATERIAL_COSTS = {Material.RIGID: 2.0, Material.PERSON: 5.0}
"""What a missed pixel costs, where that is not 1: calling wood a leaf is worse than the reverse."""
_FALSE_FRUIT_COSTS = {
    Material.RIGID: 2.0,
    Material.PERSON: 4.0,
    OTHER_FRUIT: 4.0,
    UNBOXED_FRUIT: 0.0,
}
"""What a box costs by the label under it, where that is not 1."""
_MASK_SIDE = 20
_MASK_MARGIN = 0.08
"""Masks are taught a little past the true box, since a found box may reach there."""


class Predictions(NamedTuple):
    """One row for each cell of each scale."""

    logits: Tensor
    """(batch, cells, classes)"""
    boxes: Tensor
    """(batch, cells, 4): x1, y1, x2, y2 in input pixels."""
    centers: Tensor
    """(cells, 2)"""
    masks: tuple[Tensor, Tensor] | None
    """Each cell's mix (batch, cells, p) of the prototypes (batch, p, rows, columns)."""
    scene: Tensor | None
    """(batch, materials, rows, columns)"""


@torch.no_grad()
def _assign(scores: Tensor, boxes: Tensor, centers: Tensor, truth: Truth) -> tuple[Tensor, ...]:
    """The chosen cells of one image, the row of `truth` for each, and the score it should give."""
    low, high = truth.boxes[:, None, :2], truth.boxes[:, None, 2:]
    # A fruit smaller than a cell may hold no cell's centre; it takes the ones next to it.
    half = ((high - low) / 2).clamp(min=0.75 * STRIDES[0])
    inside = ((centers - (low + high) / 2).abs() < half).all(dim=2)
    overlap = box_iou(truth.boxes, boxes) * inside
    fitness = scores.T[truth.classes].sqrt() * overlap**4
    best = fitness.topk(_CELLS_FOR_EACH_FRUIT, dim=1).indices
    chosen_overlap = torch.zeros_like(overlap).scatter_(1, best, overlap.gather(1, best))
    strongest, owners = chosen_overlap.max(dim=0)
    cells = strongest.nonzero()[:, 0]
    owners = owners[cells]
    owned = torch.zeros_like(fitness)
    owned[owners, cells] = fitness[owners, cells]
    quality = owned[owners, cells] / owned.amax(dim=1)[owners].clamp(min=1e-20)
    return cells, owners, quality * overlap.amax(dim=1)[owners]


def _mask_losses(mixes: Tensor, prototypes: Tensor, truth: Truth, owners: Tensor) -> Tensor:
    """One figure for each chosen cell of one image."""
    margins = (truth.boxes[:, 2:] - truth.boxes[:, :2]) * _MASK_MARGIN
    regions = truth.boxes + torch.cat([-margins, margins], dim=1)
    rows = torch.arange(len(regions), device=regions.device)
    wanted = truth.masks_within(regions, rows, _MASK_SIDE)[owners]
    seen = roi_align(prototypes[None], [regions], _MASK_SIDE, 1 / PROTOTYPE_STRIDE, 1, aligned=True)
    logits = (seen[owners] * mixes[:, :, None, None]).sum(dim=1)
    losses = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return losses.mean(dim=(1, 2)) * truth.outlined[owners]


def _scene_loss(logits: Tensor, maps: Tensor) -> Tensor:
    """Each cell is taught the share of each material in it, so a wire counts as far as it shows."""
    table = logits.new_zeros((UNKNOWN + 1, len(Material)))
    for material in Material:
        table[material, material] = _MATERIAL_COSTS.get(material, 1.0)
    table[[UNBOXED_FRUIT, OTHER_FRUIT], Material.FRUIT] = 1
    pixels = functional.embedding(maps.int(), table).permute(0, 3, 1, 2)
    shares = functional.avg_pool2d(pixels, PROTOTYPE_STRIDE)
    return -(shares * logits.log_softmax(dim=1)).sum() / shares.sum().clamp(min=1)


def fast_loss(predictions: Predictions, truths: Sequence[Truth]) -> Tensor:
    logits, boxes, centers, masks, scene = predictions
    # A close-up holds few fruit, and would count for little beside a view of many small ones.
    emphasis = logits.new_tensor([math.sqrt(max(6 / (len(t.boxes) + 1), 1)) for t in truths])
    wanted = torch.zeros_like(logits)
    wanted_boxes = boxes.detach().clone()
    mask_loss = logits.new_zeros(())
    # Split once: indexing image by image would make a gradient of the whole batch for each.
    mixes, prototypes = (part.unbind() for part in masks) if masks else ((), ())
    for image, truth in enumerate(truths):
        if not len(truth.boxes):
            continue
        cells, owners, quality = _assign(logits[image].sigmoid(), boxes[image], centers, truth)
        wanted[image, cells, truth.classes[owners]] = quality
        wanted_boxes[image, cells] = truth.boxes[owners]
        if masks:
            losses = _mask_losses(mixes[image][cells], prototypes[image], truth, owners)
            mask_loss = mask_loss + (losses * quality).sum() * emphasis[image]
    weights = wanted.sum(dim=2) * emphasis[:, None]
    chosen = weights > 0
    box_losses: Tensor = complete_box_iou_loss(boxes[chosen], wanted_boxes[chosen])
    maps = torch.stack([truth.scene for truth in truths])
    x, y = centers.long().unbind(1)
    costs = logits.new_tensor([_FALSE_FRUIT_COSTS.get(label, 1) for label in range(UNKNOWN + 1)])
    costs = costs[maps[:, y, x].long()].masked_fill(chosen, 1)
    score_loss = functional.binary_cross_entropy_with_logits(
        logits, wanted, (emphasis[:, None] * costs)[..., None], reduction="sum"
    )
    total = score_loss + _BOX_WEIGHT * (box_losses * weights[chosen]).sum()
    total = (total + _MASK_WEIGHT * mask_loss) / weights.sum().clamp(min=len(truths))
    return total if scene is None else total + _SCENE_WEIGHT * _scene_loss(scene, maps)
