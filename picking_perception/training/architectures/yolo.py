"""YOLOv3 (Redmon and Farhadi 2018), whole or cut down to 13 convolutions and two scales."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from picking_perception.core.arrays import Floats
from picking_perception.core.errors import InputError
from picking_perception.training.architectures.backbones import timm_stages
from picking_perception.training.architectures.base import (
    MOST_CANDIDATES,
    Architecture,
    conv_block,
    full_precision,
    head_layer,
)
from picking_perception.training.architectures.fast_loss import Predictions, fast_loss
from picking_perception.training.batches import Batches
from picking_perception.training.truth import Truth

_PLAIN_WIDTHS = {
    # Of the backbone's seven convolutions, and of the coarse and the fine scale that follow it.
    "plain-7": ((16, 32, 64, 128, 256, 512, 1024), (256, 128)),
    "plain-7-narrow": ((16, 32, 64, 128, 192, 192, 256), (96, 64)),
}
_ANCHORS_EACH = 3
_LEAK, _PRIOR_SCORE, _IGNORED_IOU = 0.1, 0.01, 0.5
_LEAST_SCORE = 1e-7
_ANCHOR_BATCHES, _K_MEANS_ROUNDS = 40, 50


class _PlainBackbone(nn.Module):
    """Seven 3x3 convolutions in the manner of VGG, with no residual links."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        first, *finer, coarse, last = (
            conv_block(inputs, outputs, 3, leak=_LEAK) for inputs, outputs in pairwise((3, *widths))
        )
        self.fine = nn.Sequential(first)
        for block in finer:
            self.fine.extend([nn.MaxPool2d(2), block])
        self.coarse = nn.Sequential(nn.MaxPool2d(2), coarse, last)
        self.channels = [widths[-3], widths[-1]]

    def forward(self, image: Tensor) -> list[Tensor]:
        fine = self.fine(image)
        return [fine, self.coarse(fine)]


class _Scale(nn.Module):
    """`depth` convolutions that narrow and widen in turn, then one more and the prediction."""

    def __init__(self, inputs: int, width: int, depth: int, class_count: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential()
        for layer in range(depth):
            outputs, size = (2 * width, 3) if layer % 2 else (width, 1)
            self.trunk.append(conv_block(inputs, outputs, size, leak=_LEAK))
            inputs = outputs
        self.widen = conv_block(inputs, 2 * width, 3, leak=_LEAK)
        # The paper's one 1x1 layer, in three parts so that each can start from its own bias.
        self.regress = head_layer(2 * width, 4 * _ANCHORS_EACH)
        self.presence = head_layer(2 * width, _ANCHORS_EACH, math.log(_PRIOR_SCORE))
        self.classify = head_layer(2 * width, class_count * _ANCHORS_EACH)

    def forward(self, features: Tensor) -> Tensor:
        """(batch, anchors, 5 + classes, cells): offsets, log sizes, presence and classes."""
        wide = self.widen(features)
        heads = (self.regress, self.presence, self.classify)
        parts = [full_precision(head, wide).flatten(2) for head in heads]
        return torch.cat([torch.unflatten(p, 1, (_ANCHORS_EACH, -1)) for p in parts], dim=2)


class Yolo(Architecture):
    """Scales are listed from coarse to fine, and anchors from large to small."""

    class_layers = ("classify",)
    anchors: Tensor

    def __init__(
        self, backbone: str, class_count: int, *, whole: bool, aligned: bool, pretrained: bool
    ) -> None:
        """`aligned` trains the same network with the loss of `fast`, in place of the paper's."""
        strides = (32, 16, 8) if whole else (32, 16)
        widths, depths = ((512, 256, 128), (5, 5, 5)) if whole else ((256, 128), (1, 0))
        if backbone in _PLAIN_WIDTHS and not whole:
            layers, widths = _PLAIN_WIDTHS[backbone]
            stages = _PlainBackbone(layers)
            channels = stages.channels
        else:
            stages, channels = timm_stages(backbone, strides[::-1], pretrained=pretrained)
        super().__init__(stages)
        self._strides, self._is_aligned = strides, aligned
        inputs = map(sum, zip(channels[::-1], (0, *widths[1:]), strict=True))
        self.scales = nn.ModuleList(map(_Scale, inputs, widths, depths, [class_count] * 3))
        self.routes = nn.ModuleList(conv_block(*pair, 1, leak=_LEAK) for pair in pairwise(widths))
        self.register_buffer("anchors", torch.ones(len(strides), _ANCHORS_EACH, 2))

    def suit_to(self, batches: Batches) -> None:
        boxes = torch.cat([t.boxes for index in range(_ANCHOR_BATCHES) for t in batches[index][1]])
        if not len(boxes):
            raise InputError("too few of the images hold an object to find anchors from")
        found = k_means_anchors((boxes[:, 2:] - boxes[:, :2]).numpy(), self.anchors[..., 0].numel())
        self.anchors.copy_(torch.from_numpy(found).view_as(self.anchors))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Raw predictions and their boxes: a row for each scale, anchor and cell, in that order."""
        stages = self.backbone(self.normalized(images))[::-1]
        features, rows = stages[0], []
        for level, (scale, stride) in enumerate(zip(self.scales, self._strides, strict=True)):
            if level:
                coarse = functional.interpolate(self.routes[level - 1](features), scale_factor=2.0)
                features = torch.cat([coarse, stages[level]], dim=1)
            features = scale.get_submodule("trunk")(features)
            raw = scale(features)
            centers = (raw[:, :, :2].sigmoid() + self.cells(features).flatten(1)) * stride
            halves = raw[:, :, 2:4].clamp(max=6).exp() * (self.anchors[level, :, :, None] / 2)
            joined = torch.cat([centers - halves, centers + halves, raw], dim=2)
            rows.append(joined.transpose(2, 3).flatten(1, 2))
        everything = torch.cat(rows, dim=1)
        return everything[..., 4:], everything[..., :4]

    def candidates(self, image: Tensor, least_area: int) -> tuple[Tensor, ...]:
        raw, boxes = self(image)
        best, classes = raw[..., 5:].max(dim=2)
        count = _ANCHORS_EACH * sum(least_area // stride**2 for stride in self._strides)
        scores, rows = (raw[..., 4].sigmoid() * best.sigmoid()).topk(min(count, MOST_CANDIDATES))
        return boxes[:, rows[0]], scores, classes[:, rows[0]].int()

    def loss(self, images: Tensor, truths: Sequence[Truth], phase: int) -> Tensor:
        return (self._aligned_loss if self._is_aligned else self._papers_loss)(images, truths)

    def _aligned_loss(self, images: Tensor, truths: Sequence[Truth]) -> Tensor:
        """Several anchors learn each fruit, and a score learns how well its box fits."""
        raw, boxes = self(images)
        logits = (raw[..., 4:5].sigmoid() * raw[..., 5:].sigmoid()).logit(_LEAST_SCORE)
        centers = []
        for stride in self._strides:
            cells = self.cells(images.movedim(3, 1)[..., ::stride, ::stride]).flatten(1).T
            centers += [(cells + 0.5) * stride] * _ANCHORS_EACH
        return fast_loss(Predictions(logits, boxes, torch.cat(centers), None, None), truths)

    def _papers_loss(self, images: Tensor, truths: Sequence[Truth]) -> Tensor:
        entropy = functional.binary_cross_entropy_with_logits
        losses = []
        for raw, boxes, truth in zip(*self(images), truths, strict=True):
            present, counted = torch.zeros_like(raw[:, 4]), torch.ones_like(raw[:, 4])
            if len(truth.boxes):
                rows, offsets, log_sizes = self._responsible(truth.boxes, *images.shape[1:3])
                # A good box from an anchor that is not responsible is neither taught nor blamed.
                counted[box_iou(boxes.detach(), truth.boxes).amax(dim=1) > _IGNORED_IOU] = 0
                present[rows] = counted[rows] = 1
                chosen, areas = raw[rows], (truth.boxes[:, 2:] - truth.boxes[:, :2]).prod(dim=1)
                errors = entropy(chosen[:, :2], offsets, reduction="none")
                errors = errors + (chosen[:, 2:4] - log_sizes) ** 2
                emphasis = 2 - areas / images[0, :, :, 0].numel()
                classes = functional.one_hot(truth.classes, chosen.shape[1] - 5).float()
                losses.append((errors.sum(dim=1) * emphasis).sum())
                losses.append(entropy(chosen[:, 5:], classes, reduction="sum"))
            losses.append(entropy(raw[:, 4], present, counted, reduction="sum"))
        return torch.stack(losses).sum() / max(sum(len(t.boxes) for t in truths), len(truths))

    def _responsible(self, boxes: Tensor, height: int, width: int) -> tuple[Tensor, ...]:
        """For each box, the row of the anchor most like it, and what that row should predict."""
        sizes, anchors = boxes[:, 2:] - boxes[:, :2], self.anchors.view(-1, 2)
        best = _shape_overlap(sizes, anchors).argmax(dim=1)
        strides = best.new_tensor(self._strides).repeat_interleave(_ANCHORS_EACH)
        counts = (height // strides) * (width // strides)
        place = (boxes[:, :2] + boxes[:, 2:]) / 2 / strides[best, None]
        column, row = place.long().unbind(1)
        rows = (counts.cumsum(0) - counts)[best] + row * (width // strides[best]) + column
        return rows, place.frac(), (sizes / anchors[best]).log()


def _shape_overlap(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of boxes of these widths and heights, set corner on corner."""
    overlap: Tensor = box_iou(*(functional.pad(sizes, (2, 0)) for sizes in (first, second)))
    return overlap


def k_means_anchors(sizes: Floats, count: int) -> Floats:
    """The widths and heights that stand best for `sizes` by IoU, largest first."""
    ordered = sizes[np.argsort(sizes.prod(axis=1))]
    anchors = ordered[((np.arange(count) + 0.5) / count * len(ordered)).astype(int)]
    for _ in range(_K_MEANS_ROUNDS):
        nearest = _shape_overlap(*map(torch.from_numpy, (sizes, anchors))).argmax(dim=1).numpy()
        for index in np.unique(nearest):
            anchors[index] = sizes[nearest == index].mean(axis=0)
    return np.asarray(anchors[np.argsort(-anchors.prod(axis=1))])
