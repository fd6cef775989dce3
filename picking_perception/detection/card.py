"""model.yaml: what a model finds, how to run it, and where it came from."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args, get_type_hints

import yaml

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.errors import ModelError, nearest_name
from picking_perception.core.files import whole_file
from picking_perception.detection.resize import Size

CARD_FILE = "model.yaml"
FORMAT, READABLE_FORMATS = 2, (1, 2)
"""Format 1 has no `pick`, so each of its classes is for picking unless something else says no."""
SHAPES: tuple[str, ...] = get_args(get_type_hints(Crop)["shape"])
SIZE_STEP, LARGEST_SIDE = 32, 4096
LEAST_DIAMETER, MOST_DIAMETER = 0.001, 1


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    name: str
    crop: Crop
    threshold: float
    input_sizes: tuple[Size, ...]
    small_input_sizes: tuple[Size, ...] = ()
    """Faster and less accurate, so used only where the `largest_input` setting asks for them."""
    box_looseness: float = 1.0
    training: dict[str, Any] = field(default_factory=dict)
    """Architecture, backbone, command, data, credit and licence."""
    scores: dict[str, Any] = field(default_factory=dict)

    @property
    def all_input_sizes(self) -> tuple[Size, ...]:
        return self.input_sizes + self.small_input_sizes


def is_diameter_range(widths: Sequence[float]) -> bool:
    return len(widths) == 2 and LEAST_DIAMETER <= widths[0] < widths[1] <= MOST_DIAMETER


def write_card(card: ModelCard, folder: Path) -> None:
    content = {
        "format": FORMAT,
        "name": card.name,
        "classes": [dataclasses.asdict(fruit_class) for fruit_class in card.crop.classes],
        "shape": card.crop.shape,
        "diameter_range": card.crop.diameter_range if card.crop.size_is_stated else None,
        "box_looseness": card.box_looseness,
        "threshold": card.threshold,
        "input_sizes": card.input_sizes,
        "small_input_sizes": card.small_input_sizes,
        "training": card.training,
        "scores": card.scores,
    }
    text = yaml.safe_dump(
        content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=96
    )
    with whole_file(folder / CARD_FILE) as partial:
        partial.write_text(text, "utf-8")


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD_FILE
    if not path.is_file():
        raise ModelError(f"{folder} is no model folder: it has no {CARD_FILE}")
    try:
        return _card(yaml.safe_load(path.read_bytes()))
    except KeyError as error:
        raise ModelError(f"{path}: {error} is missing") from error
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise ModelError(f"{path}: {error}") from error


def _card(content: Any) -> ModelCard:
    if not isinstance(content, dict):
        raise ValueError("expected lines of the form 'name: value'")
    if content["format"] not in READABLE_FORMATS:
        raise ValueError(
            f"its format is {content['format']!r}, and this release reads up to {FORMAT}"
        )
    known = {f.name for kind in (ModelCard, Crop) for f in dataclasses.fields(kind)}
    _refuse_unknown(content, known - {"crop", "size_is_stated"} | {"format"})
    if content["shape"] not in SHAPES:
        raise ValueError(f"shape must be one of {', '.join(SHAPES)}, not {content['shape']!r}")
    is_stated = content["diameter_range"] is not None
    given = content["diameter_range"] if is_stated else Crop.diameter_range
    diameters = [_number("diameter_range (m)", d, LEAST_DIAMETER, MOST_DIAMETER) for d in given]
    if not is_diameter_range(diameters):
        raise ValueError(f"diameter_range must be [smallest, largest], not {diameters}")
    classes = tuple(map(_fruit_class, content["classes"]))
    sizes = tuple(map(_size, content["input_sizes"]))
    if not classes or not sizes:
        raise ValueError("classes and input_sizes must each have an entry")
    return ModelCard(
        name=str(content["name"]),
        crop=Crop(classes, content["shape"], (diameters[0], diameters[1]), is_stated),
        threshold=_number("threshold", content["threshold"], 0.001, 1),
        input_sizes=sizes,
        small_input_sizes=tuple(map(_size, content.get("small_input_sizes") or ())),
        box_looseness=_number("box_looseness", content.get("box_looseness", 1), 0.5, 2),
        training=dict(content.get("training") or {}),
        scores=dict(content.get("scores") or {}),
    )


def _refuse_unknown(content: dict[str, Any], known: Collection[str]) -> None:
    """A misspelt `defective` would otherwise have rotten fruit picked."""
    for key in content:
        if key not in known:
            nearest = nearest_name(str(key), known)
            raise ValueError(f"unknown key '{key}': did you mean '{nearest}'?")


def _number(name: str, value: Any, low: float, high: float) -> float:
    if not isinstance(value, int | float) or not low <= value <= high:
        raise ValueError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return float(value)


def _size(entry: Any) -> Size:
    allowed = range(SIZE_STEP, LARGEST_SIDE + 1, SIZE_STEP)
    if not isinstance(entry, list) or len(entry) != 2 or any(side not in allowed for side in entry):
        raise ValueError(
            f"an input size is [width, height], in multiples of {SIZE_STEP} "
            f"up to {LARGEST_SIDE}, not {entry!r}"
        )
    return int(entry[0]), int(entry[1])


def _fruit_class(entry: Any) -> FruitClass:
    meanings = dict(entry) if isinstance(entry, dict) else {"name": entry}
    _refuse_unknown(meanings, [f.name for f in dataclasses.fields(FruitClass)])
    name = str(meanings.pop("name"))
    for key, value in meanings.items():
        if not isinstance(value, bool):
            raise ValueError(f"{key} of class '{name}' must be true or false, not {value!r}")
    return FruitClass(name, **meanings)
