"""What training and export ask of every architecture."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from picking_perception.detection.card import LARGEST_SIDE
from picking_perception.detection.decode import OUTPUTS
from picking_perception.training.architectures.backbones import pixel_statistics
from picking_perception.training.batches import Batches
from picking_perception.training.truth import Truth

MOST_CANDIDATES = 2000


class Architecture(nn.Module):
    """Takes uint8 RGB images (batch, height, width, 3) whose sides are multiples of 32."""

    output_names: tuple[str, ...] = OUTPUTS
    class_layers: tuple[str, ...] = ()
    """The names of the layers whose weights belong to one list of classes."""
    phases = 1
    """Training is split into this many equal parts, and the learning rate falls within each."""
    _indices: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        mean, spread = pixel_statistics(backbone)
        # One figure for all channels: ONNX Runtime takes 7 ms to apply one for each.
        self._mean, self._gain = 255 * fmean(mean), 1 / 255 / fmean(spread)
        self.register_buffer("_indices", torch.arange(LARGEST_SIDE / 4 + 1), persistent=False)

    def loss(self, images: Tensor, truths: Sequence[Truth], phase: int) -> Tensor:
        raise NotImplementedError

    def candidates(self, image: Tensor, least_area: int) -> tuple[Tensor, ...]:
        """`output_names` for one image: as many rows at every size from `least_area` pixels up."""
        raise NotImplementedError

    def suit_to(self, batches: Batches) -> None:
        """Sets what is computed from the labels, and not learnt, before the first step."""

    def pretrained_part(self) -> nn.Module:
        """What a file of backbone weights fills, with the names that timm gives it."""
        part: nn.Module = self.backbone
        return part

    def alternate(self) -> None:
        """Has the network's stages trained in turn, where it has several."""

    def finish(self) -> None:
        """Drops what only training needed."""

    def freeze_backbone(self) -> None:
        self.backbone.eval().requires_grad_(False)

    def freeze_slow_layers(self) -> None:
        """Keeps the backbone's stem and its wide or strided depthwise kernels as they are.

        On a CPU their gradients take over half of a step, and pretrained ones have little to learn.
        """
        layers = [m for m in self.backbone.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
        for index, layer in enumerate(layers):
            depthwise = isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels
            if index < 2 or (depthwise and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1))):
                layer.requires_grad_(False)

    def for_classes(
        self, state: dict[str, Tensor], known: Sequence[str], classes: Sequence[str]
    ) -> dict[str, Tensor]:
        """What can be kept of weights that were trained on the `known` classes."""
        return {k: v for k, v in state.items() if not self.is_class_layer(k)}

    def is_class_layer(self, name: str) -> bool:
        return bool(set(name.split(".")) & set(self.class_layers))

    def normalized(self, images: Tensor) -> Tensor:
        return (images.float().permute(0, 3, 1, 2) - self._mean) * self._gain

    def extent(self, features: Tensor) -> Tensor:
        """The columns and rows of a feature map, in a form that exports for any size."""
        rows, columns = features.shape[2:]
        return torch.stack([self._indices[columns], self._indices[rows]])

    def cells(self, features: Tensor) -> Tensor:
        """(2, rows, columns): the x and y of each cell, likewise."""
        rows, columns = features.shape[2:]
        x, y = self._indices[:columns], self._indices[:rows, None]
        return torch.stack([x.expand(rows, -1), y.expand(-1, columns)])


def conv_block(inputs: int, outputs: int, size: int, *, leak: float = 0) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    activation = nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation)


def head_layer(inputs: int, outputs: int, bias: float = 0) -> nn.Conv2d:
    head = nn.Conv2d(inputs, outputs, 1)
    assert head.bias is not None
    nn.init.normal_(head.weight, std=0.01)
    nn.init.constant_(head.bias, bias)
    return head


def full_precision(layer: nn.Module, features: Tensor) -> Tensor:
    """Half precision would round a large box to whole pixels."""
    with torch.autocast(features.device.type, enabled=False):
        result: Tensor = layer(features.float())
    return result
