"""A model from a shipped name, a model folder or an ONNX file."""

from dataclasses import replace
from pathlib import Path

from picking_perception.core.errors import ModelError
from picking_perception.detection.card import read_card
from picking_perception.detection.meanings import stated
from picking_perception.detection.model import Model, model_path
from picking_perception.detection.settings import DetectionSettings


def model_for(settings: DetectionSettings) -> Model:
    """The model that the settings name, with what they state of its crop and its input."""
    model = load_model(settings.model)
    model = replace(model, crop=stated(model.crop, settings.pick, settings.diameter_range))
    return model.within(settings.largest_input) if settings.largest_input else model


def load_model(name_or_path: str | Path) -> Model:
    """Reads the model's description. Nothing is run, and nothing is unpickled."""
    path = model_path(name_or_path)
    if path.is_dir():
        return Model.from_card(read_card(path), path)
    if path.suffix.lower() != ".onnx":
        raise ModelError(f"{path} is no model folder or .onnx file: export it to ONNX first")
    from picking_perception.detection.ultralytics import load_export

    return load_export(path)
