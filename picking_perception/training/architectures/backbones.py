"""Feature extractors from timm, by name."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from picking_perception.core.errors import InputError

# timm warns that the classifier's weights go unused, which is what a backbone is.
logging.getLogger("timm").setLevel(logging.ERROR)


class _StridedDepthwise(nn.Conv2d):
    """In bfloat16, a CPU takes ten times as long over this layer's gradient."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return super().forward(input)
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def has_published_weights(name: str) -> bool:
    """The papers' own backbones have none."""
    return bool(timm.is_model(name) or ":" in name)


def timm_model(name: str, *, pretrained: bool, **options: Any) -> Any:
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (RuntimeError, OSError, TypeError, AssertionError) as error:
        cure = ". Offline, give --backbone-weights or --no-pretrained" if pretrained else ""
        raise InputError(f"cannot load the timm backbone '{name}': {error}{cure}") from error


def timm_stages(
    name: str, strides: tuple[int, ...], *, pretrained: bool, **options: Any
) -> tuple[Any, list[int]]:
    """A backbone whose last outputs are at `strides`, and their channels."""
    backbone = timm_model(name, pretrained=pretrained, features_only=True, **options)
    if tuple((found := backbone.feature_info.reduction())[-len(strides) :]) != strides:
        raise InputError(f"backbone '{name}' must end in strides {strides}, but has {found}")
    channels = backbone.feature_info.channels()[-len(strides) :]
    if isinstance(backbone, timm.models.MobileNetV3Features):
        # The last stage only widens the features for ImageNet's classifier.
        channels[-1] = next(backbone.blocks[-1].parameters()).shape[1]
        backbone.blocks[-1] = nn.Identity()
    for layer in backbone.modules():
        if type(layer) is nn.Conv2d and layer.groups > 1 and layer.stride != (1, 1):
            layer.__class__ = _StridedDepthwise
    return backbone, channels


def pixel_statistics(backbone: nn.Module) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and spread of each channel, from 0 to 1, that the backbone's weights expect."""
    stated = getattr(backbone, "pretrained_cfg", {})
    return stated.get("mean", IMAGENET_DEFAULT_MEAN), stated.get("std", IMAGENET_DEFAULT_STD)


def load_backbone_weights(backbone: nn.Module, path: Path) -> None:
    """Takes each tensor whose name and shape fit, so a ResNet-50 can start a ResNet-101."""
    try:
        stored = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from error
    own = backbone.state_dict()
    # As a feature extractor, timm renames some models' `stages.0` to `stages_0`.
    named = {name.replace("_", "."): tensor for name, tensor in stored.items()}
    fitting = {
        name: tensor.reshape(own[name].shape)
        for name in own
        if (tensor := named.get(name.replace("_", "."))) is not None
        and (tensor.shape[:1], tensor.numel()) == (own[name].shape[:1], own[name].numel())
    }
    if next(iter(own)) not in fitting:
        raise InputError(f"{path} is not for this backbone: it has no fitting {next(iter(own))}")
    if len(fitting) < len(own):
        log = logging.getLogger(__name__)
        log.warning("%s fills %d of the backbone's %d tensors", path, len(fitting), len(own))
    backbone.load_state_dict(fitting, strict=False)
