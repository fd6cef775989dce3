"""A network's weights in a model folder, and the shortlist that runtimes compute from them."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from picking_perception.detection.card import read_card
from picking_perception.detection.model import WEIGHTS_FILE
from picking_perception.detection.resize import Size
from picking_perception.errors import ModelError
from picking_perception.training.network import STRIDES, FastDetector

_CANDIDATES = 2000


class Shortlist(nn.Module):
    """The network with the model contract's outputs: a fixed number of its best candidates."""

    def __init__(self, network: nn.Module, sizes: Sequence[Size]) -> None:
        super().__init__()
        self.network = network
        least_area = min(width * height for width, height in sizes)
        self.count = min(_CANDIDATES, sum(least_area // stride**2 for stride in STRIDES))
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, boxes, _ = self.network(image)
        best, classes = logits.max(dim=2)
        scores, cells = best.sigmoid().topk(self.count, dim=1)
        return boxes[:, cells[0]], scores, classes[:, cells[0]].int()


def store_weights(network: nn.Module, folder: Path) -> None:
    """Kernels go in FP16, which halves the file."""
    state = {
        k: (v.half() if v.ndim == 4 else v).contiguous() for k, v in network.state_dict().items()
    }
    (folder / WEIGHTS_FILE).write_bytes(save(state))


def stored_network(folder: Path, classes: Sequence[str]) -> FastDetector:
    """A class that the stored model lacks starts as the mean of its classes: some kind of fruit."""
    card = read_card(folder)
    known = card.crop.labels
    network = FastDetector(str(card.training.get("backbone")), len(classes), pretrained=False)
    try:
        state = load_file(folder / WEIGHTS_FILE)
        for name, rows in state.items():
            if name.startswith("classify."):
                chosen = [rows[known.index(c)] if c in known else rows.mean(0) for c in classes]
                state[name] = torch.stack(chosen)
        network.load_state_dict(state)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise ModelError(f"cannot load {folder / WEIGHTS_FILE}: {error}") from error
    return network


def stored_shortlist(folder: Path) -> Shortlist:
    card = read_card(folder)
    return Shortlist(stored_network(folder, card.crop.labels), card.input_sizes)
