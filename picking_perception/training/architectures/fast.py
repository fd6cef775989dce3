"""The default detector: one stage, anchor-free, three scales, on any timm backbone."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from picking_perception.core.scene import Material
from picking_perception.detection.decode import MASKS, OUTPUTS, PROTOTYPE_STRIDE, PROTOTYPES, SCENE
from picking_perception.training.architectures.backbones import timm_stages
from picking_perception.training.architectures.base import (
    MOST_CANDIDATES,
    Architecture,
    conv_block,
    full_precision,
    head_layer,
)
from picking_perception.training.architectures.fast_loss import STRIDES, Predictions, fast_loss
from picking_perception.training.truth import Truth

_WIDTHS = (64, 96, 128)
_PRIOR_SCORE = 0.01
_PROTOTYPES, _PROTOTYPE_WIDTH = 16, 32


class _MaskHead(nn.Module):
    """A few masks of the whole image, which each cell mixes into its own (Bolya et al. 2019)."""

    def __init__(self, fine_channels: int) -> None:
        super().__init__()
        self.coarse = conv_block(_WIDTHS[0], _PROTOTYPE_WIDTH, 3)
        self.fine = conv_block(fine_channels, _PROTOTYPE_WIDTH, 1)
        self.blend = conv_block(_PROTOTYPE_WIDTH, _PROTOTYPE_WIDTH, 3)
        self.prototypes = nn.Conv2d(_PROTOTYPE_WIDTH, _PROTOTYPES, 1)
        self.mix = nn.ModuleList(head_layer(width, _PROTOTYPES) for width in _WIDTHS)

    def features(self, fine: Tensor, tower: Tensor) -> Tensor:
        coarse = functional.interpolate(self.coarse(tower), scale_factor=2.0)
        features: Tensor = self.blend(self.fine(fine) + coarse)
        return features

    def forward(self, features: Tensor, towers: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        prototypes = self.prototypes(features)
        mixes = [mix(tower).flatten(2) for mix, tower in zip(self.mix, towers, strict=True)]
        return torch.cat(mixes, 2).transpose(1, 2).float(), prototypes.float()


class _SceneHead(nn.Module):
    """Edges come from the masks' fine features, and what a thing is from a wider view of it."""

    def __init__(self) -> None:
        super().__init__()
        self.context = conv_block(_WIDTHS[1], _PROTOTYPE_WIDTH, 1)
        self.fine = conv_block(_PROTOTYPE_WIDTH, _PROTOTYPE_WIDTH, 1)
        self.materials = head_layer(_PROTOTYPE_WIDTH, len(Material))

    def forward(self, features: Tensor, tower: Tensor) -> Tensor:
        context = functional.interpolate(self.context(tower), scale_factor=4.0)
        logits: Tensor = self.materials(self.fine(features + context))
        return logits.float()


class FastDetector(Architecture):
    """Dense convolutions and plain ReLU: what INT8 kernels on CPUs and TensorRT run fastest."""

    class_layers = ("classify",)

    def __init__(
        self, backbone: str, class_count: int, *, masks: bool, scene: bool, pretrained: bool
    ) -> None:
        """A `scene` map is drawn from the masks' features, so it needs `masks`."""
        strides = (PROTOTYPE_STRIDE, *STRIDES) if masks else STRIDES
        stages, channels = timm_stages(backbone, strides, pretrained=pretrained)
        super().__init__(stages)
        self.lateral = nn.ModuleList(map(conv_block, channels[-3:], _WIDTHS, (1, 1, 1)))
        self.narrow = nn.ModuleList(map(conv_block, _WIDTHS[1:], _WIDTHS, (1, 1)))
        self.blend = nn.ModuleList(conv_block(width, width, 3) for width in _WIDTHS)
        self.tower = nn.ModuleList(conv_block(width, width, 3) for width in _WIDTHS)
        prior = math.log(_PRIOR_SCORE)
        self.classify = nn.ModuleList(head_layer(width, class_count, prior) for width in _WIDTHS)
        self.regress = nn.ModuleList(head_layer(width, 4, math.log(2)) for width in _WIDTHS)
        self.outline = _MaskHead(channels[0]) if masks else None
        self.scene = _SceneHead() if scene else None
        self.output_names = OUTPUTS + (MASKS, PROTOTYPES) * masks + (SCENE,) * scene

    def forward(self, images: Tensor) -> Predictions:
        stages = self.backbone(self.normalized(images))
        towers, levels = self._towers(stages[-3:]), []
        for level, features in enumerate(towers):
            logits = full_precision(self.classify[level], features)
            reach = full_precision(self.regress[level], features).clamp(max=6).exp()
            centers = self.cells(logits)[None] + 0.5
            boxes = torch.cat([centers - reach[:, :2], centers + reach[:, 2:]], dim=1)
            parts = (logits, boxes * STRIDES[level], centers * STRIDES[level])
            levels.append([part.flatten(2) for part in parts])
        logits, boxes, centers = (
            torch.cat(p, 2).transpose(1, 2) for p in zip(*levels, strict=True)
        )
        masks = scene = None
        if self.outline:
            features = self.outline.features(stages[-4], towers[0])
            masks = self.outline(features, towers)
            scene = self.scene(features, towers[1]) if self.scene else None
        return Predictions(logits, boxes, centers[0], masks, scene)

    def _towers(self, stages: Sequence[Tensor]) -> list[Tensor]:
        merged = [self.blend[2](self.lateral[2](stages[2]))]
        for level in (1, 0):
            coarse = functional.interpolate(self.narrow[level](merged[0]), scale_factor=2.0)
            merged.insert(0, self.blend[level](self.lateral[level](stages[level]) + coarse))
        return [tower(level) for tower, level in zip(self.tower, merged, strict=True)]

    def loss(self, images: Tensor, truths: Sequence[Truth], phase: int) -> Tensor:
        return fast_loss(self(images), truths)

    def candidates(self, image: Tensor, least_area: int) -> tuple[Tensor, ...]:
        logits, boxes, _, masks, scene = self(image)
        best, classes = logits.max(dim=2)
        count = min(MOST_CANDIDATES, sum(least_area // stride**2 for stride in STRIDES))
        scores, cells = best.sigmoid().topk(count, dim=1)
        found = boxes[:, cells[0]], scores, classes[:, cells[0]].int()
        outlines = (masks[0][:, cells[0]], masks[1]) if masks else ()
        return (*found, *outlines, *(() if scene is None else (scene,)))

    def for_classes(
        self, state: dict[str, Tensor], known: Sequence[str], classes: Sequence[str]
    ) -> dict[str, Tensor]:
        """A new class starts as the mean of the known ones: some kind of fruit."""
        return super().for_classes(state, known, classes) | {
            name: torch.stack(
                [rows[known.index(c)] if c in known else rows.mean(0) for c in classes]
            )
            for name, rows in state.items()
            if name.startswith(self.class_layers)
        }
