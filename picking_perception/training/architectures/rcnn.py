"""Faster, Mask and Cascade Mask R-CNN: torchvision's parts, and a forward pass of fixed shapes."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead
from torchvision.ops import MultiScaleRoIAlign, clip_boxes_to_image

from picking_perception.detection.decode import MASKS, OUTPUTS
from picking_perception.training.architectures.base import Architecture
from picking_perception.training.architectures.fixed_shapes import (
    RegionReader,
    best_rows,
    clipped,
    suppressed,
)
from picking_perception.training.architectures.rcnn_backbones import Trunk
from picking_perception.training.truth import Truth

CASCADE = (0.5, 0.6, 0.7)
"""The IoU from which each stage takes a region for a fruit (Cai and Vasconcelos 2018)."""
PROPOSALS = 300
MOST_MASKS = 100
_SORTED_BOXES = 1000
_ANCHOR_SIDES, _ANCHOR_SHAPES = (32, 64, 128, 256, 512), (0.5, 1.0, 2.0)
_DENSE_WIDTH = 1024
_TAUGHT_REGIONS, _TAUGHT_MASKS = 128, 16
_MASK_REGION_SIDE = 14
_FINEST_LEARNING_STRIDE, _PROBE_CELLS = 8, 8


class _ProposalHead(RPNHead):  # type: ignore[misc]
    """Its results are widened, since torchvision would work out boxes in their half precision."""

    def forward(self, levels: list[Tensor]) -> tuple[list[Tensor], ...]:
        return tuple([level.float() for level in part] for part in super().forward(levels))


class _Predictor(FastRCNNPredictor):  # type: ignore[misc]
    def __init__(self, inputs: int, class_count: int) -> None:
        super().__init__(inputs, class_count + 1)
        for layer, spread in ((self.cls_score, 0.01), (self.bbox_pred, 0.001)):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)

    def forward(self, described: Tensor) -> tuple[Tensor, Tensor]:
        return self.cls_score(described).float(), self.bbox_pred(described).float()


def _proposer(trunk: Trunk) -> Any:
    sides = [(side,) for side in _ANCHOR_SIDES] if len(trunk.strides) > 1 else [_ANCHOR_SIDES]
    anchors = AnchorGenerator(tuple(sides), (_ANCHOR_SHAPES,) * len(sides))
    for_each_level = _SORTED_BOXES // min(len(sides), 2)
    return RegionProposalNetwork(
        anchors,
        _ProposalHead(trunk.channels, anchors.num_anchors_per_location()[0]),
        fg_iou_thresh=0.7,
        bg_iou_thresh=0.3,
        batch_size_per_image=256,
        positive_fraction=0.5,
        pre_nms_top_n={"training": _SORTED_BOXES, "testing": for_each_level},
        post_nms_top_n={"training": _SORTED_BOXES, "testing": PROPOSALS},
        nms_thresh=0.7,
    )


def _stage(trunk: Trunk, number: int, class_count: int, reader: nn.Module, most: int) -> Any:
    inputs = trunk.channels * trunk.region_side**2
    head = trunk.dense_layers or TwoMLPHead(inputs, _DENSE_WIDTH)
    width = [layer for layer in head.children() if isinstance(layer, nn.Linear)][-1].out_features
    return RoIHeads(
        reader,
        head,
        _Predictor(width, class_count),
        fg_iou_thresh=CASCADE[number],
        bg_iou_thresh=CASCADE[number],
        batch_size_per_image=_TAUGHT_REGIONS,
        positive_fraction=0.25,
        # Later stages make smaller corrections.
        bbox_reg_weights=tuple(weight * (number + 1.0) for weight in (10, 10, 5, 5)),
        score_thresh=0,
        nms_thresh=0.5,
        detections_per_img=most,
    )


class Rcnn(Architecture):
    """Each stage has a box head and, with masks, a mask head. Their results are averaged."""

    class_layers = ("box_predictor",)

    def __init__(self, trunk: Trunk, class_count: int, *, stages: int, masks: bool) -> None:
        super().__init__(trunk.backbone)
        self.neck, self.rpn = trunk.neck, _proposer(trunk)
        self._strides, self._region_side = trunk.strides, trunk.region_side
        self._is_classic, self._class_count = trunk.dense_layers is not None, class_count
        self._read_levels = min(len(trunk.strides), 4)
        names = [str(level) for level in range(self._read_levels)]
        reader = MultiScaleRoIAlign(names, trunk.region_side, 2)
        most = MOST_MASKS if masks else PROPOSALS
        self.stages: Any = nn.ModuleList(
            _stage(trunk, number, class_count, reader, most) for number in range(stages)
        )
        width = trunk.channels
        self.mask_heads = nn.ModuleList(
            nn.Sequential(MaskRCNNHeads(width, [width] * 4, 1), MaskRCNNPredictor(width, width, 1))
            for _ in range(stages * masks)
        )
        self.output_names = (*OUTPUTS, MASKS) if masks else OUTPUTS
        self.first_trunk: nn.Module | None = None

    def pretrained_part(self) -> nn.Module:
        if not self._is_classic:
            return super().pretrained_part()
        return nn.ModuleDict(
            {"features": self.backbone.features, "pre_logits": self.stages[0].box_head}
        )

    def freeze_slow_layers(self) -> None:
        """As R-CNNs are fine-tuned: the finest layers stay as they are, and so does batch
        normalisation, for which a few views a step give poor statistics."""
        side = _FINEST_LEARNING_STRIDE * _PROBE_CELLS

        def freeze(layer: nn.Module, _: Any, features: Tensor) -> None:
            layer.requires_grad_(features.shape[-1] <= _PROBE_CELLS)

        hooks = []
        for layer in self.backbone.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval().requires_grad_(False)
            elif isinstance(layer, nn.Conv2d):
                hooks.append(layer.register_forward_hook(freeze))
        self.backbone(torch.zeros(1, 3, side, side))
        for hook in hooks:
            hook.remove()
        if self._is_classic:  # Three quarters of VGG16's weights are in this one layer.
            self.stages[0].box_head.fc1.requires_grad_(False)

    def alternate(self) -> None:
        """Ren et al. 2015: proposals, then regions, each on a trunk of its own; then both again,
        on the second trunk, frozen."""
        self.phases = 4
        self.first_trunk = copy.deepcopy(nn.Sequential(self.backbone, self.neck))

    def finish(self) -> None:
        self.first_trunk = None

    def levels(self, images: Tensor, trunk: nn.Module | None = None) -> dict[str, Tensor]:
        found = (trunk or nn.Sequential(self.backbone, self.neck))(self.normalized(images))
        return {str(number): level.float() for number, level in enumerate(found)}

    def loss(self, images: Tensor, truths: Sequence[Truth], phase: int) -> Tensor:
        sizes = [(images.shape[1], images.shape[2])] * len(images)
        frames = ImageList(images.permute(0, 3, 1, 2), sizes)
        targets = [{"boxes": truth.boxes, "labels": truth.classes + 1} for truth in truths]
        if self.first_trunk is None:
            levels = self.levels(images)
            regions, losses = self.rpn(frames, levels, targets)
            region_loss = self._region_loss(levels, regions, sizes, targets, truths)
            return torch.stack([*losses.values(), region_loss]).sum()

        if phase:
            (self.first_trunk if phase == 1 else self.backbone).eval()
        with torch.set_grad_enabled(phase == 0):
            levels = self.levels(images, self.first_trunk if phase < 2 else None)
        with torch.set_grad_enabled(phase in (0, 2)):
            regions, losses = self.rpn(frames, levels, targets)
        if phase in (0, 2):
            return torch.stack([*losses.values()]).sum()
        levels = self.levels(images) if phase == 1 else levels
        return self._region_loss(levels, regions, sizes, targets, truths)

    def _region_loss(
        self,
        levels: dict[str, Tensor],
        regions: list[Tensor],
        sizes: list[tuple[int, int]],
        targets: list[dict[str, Tensor]],
        truths: Sequence[Truth],
    ) -> Tensor:
        by_image = zip(*(torch.split(level, 1) for level in levels.values()), strict=True)
        readers = [self._reader(own) for own in by_image]

        def read(boxes: Sequence[Tensor], side: int, samples: int) -> Tensor:
            pairs = zip(readers, boxes, strict=True)
            return torch.cat([reader.gathered(own, side, samples) for reader, own in pairs])

        losses = []
        for number, stage in enumerate(self.stages):
            regions, owners, labels, moves = stage.select_training_samples(regions, targets)
            described = stage.box_head(read(regions, self._region_side, 2))
            logits, deltas = stage.box_predictor(described)
            parts = list(fastrcnn_loss(logits, deltas, labels, moves))
            if self.mask_heads:
                taught = list(map(_mask_lesson, regions, owners, labels, truths))
                boxes, wanted = zip(*taught, strict=True)
                if any(map(len, boxes)):
                    seen = read(boxes, _MASK_REGION_SIDE, 1)
                    masks = self.mask_heads[number](seen)[:, 0].float()
                    parts.append(
                        functional.binary_cross_entropy_with_logits(masks, torch.cat(wanted))
                    )
            losses += [part * 0.5**number for part in parts]
            moved = stage.box_coder.decode_single(deltas.detach(), torch.cat(regions))
            moved = clip_boxes_to_image(self._of_best_class(moved, logits), sizes[0])
            regions = [
                boxes[(boxes[:, 2:] - boxes[:, :2]).amin(dim=1) >= 1]
                for boxes in moved.split([len(each) for each in regions])
            ]
        return torch.stack(losses).sum()

    def _reader(self, levels: Sequence[Tensor]) -> RegionReader:
        """Of one image."""
        size = self.extent(levels[0]) * self._strides[0]
        return RegionReader(levels[: self._read_levels], self._strides[0], size)

    def _of_best_class(self, boxes: Tensor, logits: Tensor) -> Tensor:
        """From a box for each class, and one for the background, the likeliest class's."""
        best = logits[:, 1:].argmax(dim=1)[:, None, None] + 1
        by_class = boxes.reshape(-1, self._class_count + 1, 4)
        return by_class.gather(1, best.repeat(1, 1, 4))[:, 0]

    def candidates(self, image: Tensor, least_area: int) -> tuple[Tensor, ...]:
        levels = list(self.levels(image).values())
        size, read = self.extent(levels[0]) * self._strides[0], self._reader(levels)
        likelihood, regions = self._proposals(levels, size)
        chances = []
        for stage in self.stages:
            logits, deltas = stage.box_predictor(
                stage.box_head(read(regions, self._region_side, 2))
            )
            chances.append(logits.softmax(dim=1)[:, 1:])
            boxes = stage.box_coder.decode_single(deltas, regions)
            regions = clipped(self._of_best_class(boxes, logits), size)

        scores = torch.stack(chances).mean(dim=0) * (likelihood[:, None] > 0).float()
        classes = torch.arange(self._class_count, device=image.device).repeat(PROPOSALS).float()
        count = min(_SORTED_BOXES, PROPOSALS * self._class_count)
        boxes = clipped(boxes[:, 4:].reshape(-1, 4), size)
        scores, boxes, classes = best_rows(count, scores.flatten(), boxes, classes)
        scores = suppressed(boxes, scores, stage.nms_thresh, 1e-2, classes)
        scores, boxes, classes = best_rows(stage.detections_per_img, scores, boxes, classes)
        found = boxes[None], scores[None], classes[None].int()
        if not self.mask_heads:
            return found
        seen = read(boxes, _MASK_REGION_SIDE, 1)
        masks = torch.cat([head(seen).float() for head in self.mask_heads], dim=1)
        return *found, masks.mean(dim=1)[None]

    def _proposals(self, levels: list[Tensor], size: Tensor) -> list[Tensor]:
        """Scores and boxes. Where too few remain, the list ends in scores of zero."""
        rpn, all_scores, all_boxes = self.rpn, [], []
        shapes = rpn.anchor_generator.cell_anchors
        for logits, deltas, shape, stride in zip(
            *rpn.head(levels), shapes, self._strides, strict=True
        ):
            corners = self.cells(logits).permute(1, 2, 0).reshape(-1, 1, 2) * stride
            anchors = (torch.cat([corners, corners], dim=2) + shape.to(corners)).reshape(-1, 4)
            scores, anchors, moves = best_rows(
                rpn.pre_nms_top_n(),
                logits.permute(0, 2, 3, 1).flatten().sigmoid(),
                anchors,
                deltas.permute(0, 2, 3, 1).reshape(-1, 4),
            )
            all_boxes.append(clipped(rpn.box_coder.decode_single(moves, anchors), size))
            all_scores.append(suppressed(all_boxes[-1], scores, rpn.nms_thresh, rpn.min_size))
        return best_rows(PROPOSALS, torch.cat(all_scores), torch.cat(all_boxes))


def _mask_lesson(
    regions: Tensor, owners: Tensor, labels: Tensor, truth: Truth
) -> tuple[Tensor, Tensor]:
    """Some of the regions that hold an outlined fruit, and the mask that each should give."""
    rows = labels.nonzero()[:, 0]
    rows = rows[truth.outlined[owners[rows]]]
    rows = rows[torch.randperm(len(rows), device=rows.device)[:_TAUGHT_MASKS]]
    return regions[rows], truth.masks_within(regions[rows], owners[rows], 2 * _MASK_REGION_SIDE)
