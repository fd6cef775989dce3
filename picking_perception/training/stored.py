"""A network's weights in a model folder, and the shortlist that runtimes compute from them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from picking_perception.core.errors import ModelError
from picking_perception.detection.card import ModelCard, read_card
from picking_perception.detection.model import WEIGHTS_FILE
from picking_perception.detection.resize import Size
from picking_perception.training.architectures.base import Architecture
from picking_perception.training.architectures.catalogue import build
from picking_perception.training.options import ARCHITECTURES, Method


class Shortlist(nn.Module):
    """The network with the model contract's outputs: a fixed number of its best candidates."""

    def __init__(self, network: Architecture, sizes: Sequence[Size]) -> None:
        super().__init__()
        self.network, self.output_names = network, network.output_names
        self._least_area = min(width * height for width, height in sizes)
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return self.network.candidates(image, self._least_area)


def store_weights(network: Architecture, folder: Path, *, compact: bool) -> None:
    """Compact kernels are in FP16, which halves the file."""
    state = {
        name: (tensor.half() if compact and tensor.ndim == 4 else tensor).contiguous()
        for name, tensor in network.state_dict().items()
    }
    # save_file would leave it readable by its owner alone, unlike the rest of the folder.
    (folder / WEIGHTS_FILE).write_bytes(save(state))


def stored_method(card: ModelCard) -> Method:
    """The method that builds the card's network."""
    if (name := card.training.get("architecture")) not in ARCHITECTURES:
        raise ModelError(f"{card.name}'s architecture is {name!r}, which this release lacks")
    backbone, masks = str(card.training.get("backbone")), bool(card.training.get("masks"))
    scene = bool(card.training.get("scene"))
    return replace(ARCHITECTURES[name], backbone=backbone, masks=masks, scene=scene)


def load_weights(network: Architecture, folder: Path, classes: Sequence[str] | None = None) -> None:
    """With `classes`, training is to go on: layers that the stored network lacks stay new."""
    path, known = folder / WEIGHTS_FILE, read_card(folder).crop.labels
    if not path.exists():
        raise ModelError(f"{folder} has no {WEIGHTS_FILE}, so it runs only from its ONNX file")
    try:
        state = load_file(path)
        if classes and tuple(classes) != known:
            state = network.for_classes(state, known, classes)
        network.load_state_dict(state, strict=classes is None)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ModelError(f"cannot load {path}: {error}") from error


def stored_shortlist(folder: Path) -> Shortlist:
    card = read_card(folder)
    network = build(stored_method(card), len(card.crop.classes), pretrained=False)
    load_weights(network, folder)
    return Shortlist(network, card.all_input_sizes)
