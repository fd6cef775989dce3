"""Turning a trained network into a model folder, checked and scored as the node will run it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import nn

from picking_perception.arrays import Image
from picking_perception.datasets.labelled import DataSet, LabelledImage
from picking_perception.detection.card import ModelCard, write_card
from picking_perception.detection.detector import Detector
from picking_perception.detection.model import INT8_FILE, ONNX_FILE
from picking_perception.detection.reference import IMAGE_FILE, write_references
from picking_perception.detection.resize import choose_input_size
from picking_perception.detection.settings import DetectionSettings
from picking_perception.errors import InferenceError
from picking_perception.evaluation.detection import LOWEST_SCORE, Evaluation, evaluate
from picking_perception.sources.images import read_image, write_image
from picking_perception.training import export
from picking_perception.training.stored import Shortlist, store_weights

_CALIBRATION_IMAGES = 64
_MOST_INT8_LOSS = 0.01
_log = logging.getLogger(__name__)


def write_model_folder(
    network: nn.Module, card: ModelCard, data: DataSet, reference_image: Image, folder: Path
) -> tuple[ModelCard, Evaluation]:
    """Returns the card with its threshold and scores filled in, and the validation behind them."""
    sizes = card.input_sizes
    store_weights(network, folder)
    shortlist = Shortlist(network, sizes)
    write_image(folder / IMAGE_FILE, reference_image)
    stored_image = read_image(folder / IMAGE_FILE)
    write_references(
        folder, [export.torch_reference(shortlist, stored_image, size) for size in sizes]
    )
    plain = export.to_onnx(shortlist, sizes[0])
    export.write_graph(export.with_small_weights(plain), sizes[0], folder / ONNX_FILE)
    write_card(card, folder)
    evaluation = _validated(folder, "fp32", data.val)

    def calibration_input(index: int) -> Image:
        image = data.train[index]
        size = choose_input_size((image.width, image.height), sizes)
        return export.network_input(read_image(image.path), size)

    chosen = np.random.default_rng(0).permutation(len(data.train))[:_CALIBRATION_IMAGES]
    int8 = export.quantized(plain, map(calibration_input, chosen))
    export.write_graph(int8, sizes[0], folder / INT8_FILE)
    try:
        small = _validated(folder, "int8", data.val)
        if (loss := evaluation.ap50 - small.ap50) > _MOST_INT8_LOSS:
            raise InferenceError(f"it loses {loss:.3f} of AP50")
        int8_scores = {"ap50_int8": round(small.ap50, 4)}
    except InferenceError as error:
        _log.warning("the model has no INT8 form, so CPUs will run it in FP32: %s", error)
        (folder / INT8_FILE).unlink()
        int8_scores = {}

    threshold = evaluation.best_threshold()
    card = replace(card, threshold=threshold, scores=evaluation.headline(threshold) | int8_scores)
    write_card(card, folder)
    return card, evaluation


def _validated(folder: Path, precision: str, images: Sequence[LabelledImage]) -> Evaluation:
    settings = DetectionSettings(
        model=str(folder.resolve()), runtime="cpu", precision=precision, min_score=LOWEST_SCORE
    )
    detector = Detector(settings)
    for size in detector.model.input_sizes:
        detector.network_at(size)  # Each is checked against torch's result as it loads.
    return evaluate(detector, images)
