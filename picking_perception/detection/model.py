"""A model as the detector needs it, from a shipped name, a model folder or an ONNX file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from picking_perception.core.arrays import Array
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections
from picking_perception.core.errors import ModelError, SettingsError
from picking_perception.core.resources import resource_folder
from picking_perception.detection.card import CARD_FILE, ModelCard
from picking_perception.detection.decode import decode_candidates
from picking_perception.detection.resize import Resize, Size, choose_input_size

ONNX_FILE = "model.onnx"
INT8_FILE = "model.int8.onnx"
WEIGHTS_FILE = "weights.safetensors"

Outputs = Mapping[str, Array]
Decoder = Callable[[Outputs, Resize, float], Detections]
"""From a network's outputs, the resize and the lowest score to boxes in the network's pixels."""


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    onnx_file: Path
    crop: Crop
    threshold: float
    input_sizes: tuple[Size, ...]
    decode: Decoder
    small_input_sizes: tuple[Size, ...] = ()
    stored_size: Size | None = None
    """The size at which the ONNX files can run as they are."""
    box_looseness: float = 1.0
    maps_scene: bool = False
    folder: Path | None = None
    """None for a bare ONNX file, which has no INT8 form and no stored reference result."""
    is_foreign: bool = False
    """Another tool trained it, so it is resized and decoded as that tool would do it."""

    @classmethod
    def from_card(cls, card: ModelCard, folder: Path) -> "Model":
        return cls(
            name=card.name,
            onnx_file=folder / ONNX_FILE,
            crop=card.crop,
            threshold=card.threshold,
            input_sizes=card.input_sizes,
            small_input_sizes=card.small_input_sizes,
            stored_size=card.input_sizes[0],
            decode=decode_candidates,
            box_looseness=card.box_looseness,
            maps_scene=bool(card.training.get("scene")),
            folder=folder,
        )

    def within(self, largest: int) -> "Model":
        """The model with no input whose longer side is over `largest`."""
        for offered in (self.input_sizes, self.small_input_sizes):
            if offered and max(offered[0]) <= largest:
                return replace(self, input_sizes=tuple(s for s in offered if max(s) <= largest))
        least = max((self.small_input_sizes or self.input_sizes)[0])
        raise SettingsError(f"largest_input is {largest}, but {self.name} needs {least} or more")

    def input_size_for(self, frame: Size) -> Size:
        return choose_input_size(frame, self.input_sizes, may_shrink=not self.is_foreign)

    @property
    def files(self) -> list[Path]:
        return list(self.folder.iterdir()) if self.folder else [self.onnx_file]

    @property
    def int8_file(self) -> Path | None:
        return (
            self.folder / INT8_FILE if self.folder and (self.folder / INT8_FILE).exists() else None
        )


def shipped_models() -> dict[str, Path]:
    cards = sorted(resource_folder("models").glob(f"*/{CARD_FILE}"))
    return {card.parent.name: card.parent for card in cards}


def model_path(name_or_path: str | Path) -> Path:
    """A shipped name always means the shipped model; `./apple` is a folder of that name."""
    shipped = shipped_models()
    path = shipped.get(str(name_or_path), Path(name_or_path).expanduser())
    if not path.exists():
        raise ModelError(
            f"there is no model '{name_or_path}': give a model folder, an .onnx file "
            f"or one of {', '.join(shipped)}"
        )
    in_folder = path.name in (CARD_FILE, ONNX_FILE) and (path.parent / CARD_FILE).exists()
    return path.parent if in_folder else path
