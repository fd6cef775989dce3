"""The default detector: one stage, anchor-free, three scales, on any timm backbone."""

import logging
import math
from statistics import fmean
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from picking_perception.detection.card import LARGEST_SIDE
from picking_perception.errors import InputError

STRIDES = (8, 16, 32)
_WIDTHS = (64, 96, 128)
_PRIOR_SCORE = 0.01

# timm warns that the classifier's weights go unused, which is what a backbone is.
logging.getLogger("timm").setLevel(logging.ERROR)


class Predictions(NamedTuple):
    """One row for each cell of each scale."""

    logits: Tensor
    """(batch, cells, classes)"""
    boxes: Tensor
    """(batch, cells, 4): x1, y1, x2, y2 in input pixels."""
    centers: Tensor
    """(cells, 2)"""


def _conv(inputs: int, outputs: int, size: int) -> nn.Sequential:
    # Dense convolutions and plain ReLU: what INT8 kernels on CPUs and TensorRT run fastest.
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _StridedDepthwise(nn.Conv2d):
    """In bfloat16, a CPU takes ten times as long over this layer's gradient."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def _backbone(name: str, pretrained: bool) -> tuple[Any, list[int]]:
    """The backbone, and the channels of its features at STRIDES."""
    try:
        backbone: Any = timm.create_model(name, pretrained=pretrained, features_only=True)
    except (RuntimeError, OSError) as error:
        raise InputError(f"cannot load the timm backbone '{name}': {error}") from error
    if tuple(backbone.feature_info.reduction()[-3:]) != STRIDES:
        found = backbone.feature_info.reduction()
        raise InputError(f"backbone '{name}' must end in strides {STRIDES}, but has {found}")
    channels = backbone.feature_info.channels()[-3:]
    if isinstance(backbone, timm.models.MobileNetV3Features):
        # The last stage only widens the features for ImageNet's classifier.
        channels[-1] = next(backbone.blocks[-1].parameters()).shape[1]
        backbone.blocks[-1] = nn.Identity()
    for layer in backbone.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1 and layer.stride != (1, 1):
            layer.__class__ = _StridedDepthwise
    return backbone, channels


class FastDetector(nn.Module):
    """Takes uint8 RGB images (batch, height, width, 3) whose sides are multiples of 32."""

    middles: Tensor

    def __init__(self, backbone: str, class_count: int, *, pretrained: bool) -> None:
        super().__init__()
        self.backbone, channels = _backbone(backbone, pretrained)
        pixels = self.backbone.pretrained_cfg
        # One figure for all channels: ONNX Runtime takes 7 ms to apply one for each.
        self._mean, self._gain = 255 * fmean(pixels["mean"]), 1 / 255 / fmean(pixels["std"])
        cells = torch.arange(LARGEST_SIDE // STRIDES[0])
        self.register_buffer("middles", cells + 0.5, persistent=False)
        self.lateral = nn.ModuleList(map(_conv, channels, _WIDTHS, (1, 1, 1)))
        self.narrow = nn.ModuleList(map(_conv, _WIDTHS[1:], _WIDTHS, (1, 1)))
        self.blend = nn.ModuleList(_conv(width, width, 3) for width in _WIDTHS)
        self.tower = nn.ModuleList(_conv(width, width, 3) for width in _WIDTHS)
        self.classify = nn.ModuleList(self._head(w, class_count, _PRIOR_SCORE) for w in _WIDTHS)
        self.regress = nn.ModuleList(self._head(width, 4, 2.0) for width in _WIDTHS)

    @staticmethod
    def _head(inputs: int, outputs: int, initial: float) -> nn.Conv2d:
        head = nn.Conv2d(inputs, outputs, 1)
        assert head.bias is not None
        nn.init.normal_(head.weight, std=0.01)
        nn.init.constant_(head.bias, math.log(initial))
        return head

    def freeze_slow_layers(self) -> None:
        """Keeps the backbone's stem and its wide or strided depthwise kernels as they are.

        On a CPU their gradients take over half of a step, and pretrained ones have little to learn.
        """
        layers = [m for m in self.backbone.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
        for index, layer in enumerate(layers):
            depthwise = isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels
            if index < 2 or (depthwise and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1))):
                layer.requires_grad_(False)

    def features(self, images: Tensor) -> list[Tensor]:
        stages = self.backbone((images.float().permute(0, 3, 1, 2) - self._mean) * self._gain)[-3:]
        merged = [self.blend[2](self.lateral[2](stages[2]))]
        for level in (1, 0):
            coarse = functional.interpolate(self.narrow[level](merged[0]), scale_factor=2.0)
            merged.insert(0, self.blend[level](self.lateral[level](stages[level]) + coarse))
        return [tower(level) for tower, level in zip(self.tower, merged, strict=True)]

    def forward(self, images: Tensor) -> Predictions:
        levels = []
        for level, features in enumerate(self.features(images)):
            # Half precision would round a large box to whole pixels.
            with torch.autocast(images.device.type, enabled=False):
                logits = self.classify[level](features.float())
                reach = self.regress[level](features.float()).clamp(max=6).exp() * STRIDES[level]
            rows, columns = logits.shape[2:]
            x, y = (
                self.middles[:columns].expand(rows, -1),
                self.middles[:rows, None].expand(-1, columns),
            )
            centers = torch.stack([x, y])[None] * STRIDES[level]
            boxes = torch.cat([centers - reach[:, :2], centers + reach[:, 2:]], dim=1)
            levels.append([part.flatten(2) for part in (logits, boxes, centers)])
        logits, boxes, centers = (
            torch.cat(p, 2).transpose(1, 2) for p in zip(*levels, strict=True)
        )
        return Predictions(logits, boxes, centers[0])
