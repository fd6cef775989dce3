"""Turning a trained network into a model folder, checked and scored as the node will run it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx

from picking_perception.core.arrays import Image
from picking_perception.core.errors import InferenceError
from picking_perception.datasets.labelled import DataSet, LabelledImage
from picking_perception.detection.card import ModelCard, write_card
from picking_perception.detection.detector import Detector
from picking_perception.detection.model import INT8_FILE, ONNX_FILE
from picking_perception.detection.reference import IMAGE_FILE, write_references
from picking_perception.detection.resize import Size, choose_input_size
from picking_perception.detection.settings import DetectionSettings
from picking_perception.evaluation.detection import LOWEST_SCORE, Evaluation, evaluate
from picking_perception.sources.images import read_image, write_image
from picking_perception.training import export
from picking_perception.training.architectures.base import Architecture
from picking_perception.training.int8 import quantized
from picking_perception.training.stored import Shortlist, store_weights, stored_method

_CALIBRATION_IMAGES = 64
_MOST_INT8_LOSS = 0.01
_log = logging.getLogger(__name__)


def write_model_folder(
    network: Architecture, card: ModelCard, data: DataSet, reference_image: Image, folder: Path
) -> tuple[ModelCard, Evaluation]:
    """Returns the card with its threshold and scores filled in, and the validation behind them."""
    sizes = card.input_sizes
    # An R-CNN stays exact: rounding can change which regions its second stage is shown.
    compact = stored_method(card).is_one_stage
    store_weights(network, folder, compact=compact)
    shortlist = Shortlist(network, card.all_input_sizes)
    write_image(folder / IMAGE_FILE, reference_image)
    stored_image = read_image(folder / IMAGE_FILE)
    write_references(
        folder, [export.torch_reference(shortlist, stored_image, s) for s in card.all_input_sizes]
    )
    plain = export.to_onnx(shortlist, sizes[0])
    export.write_graph(
        export.with_small_weights(plain) if compact else plain, sizes[0], folder / ONNX_FILE
    )
    write_card(card, folder)
    evaluation = _validated(folder, "fp32", data.val)
    threshold = evaluation.best_threshold()
    scores = evaluation.headline(threshold)
    if compact:
        scores |= _add_int8(plain, sizes, data, folder, evaluation.ap50)
    card = replace(card, threshold=threshold, scores=scores)
    write_card(card, folder)
    return card, evaluation


def _add_int8(
    plain: onnx.ModelProto, sizes: Sequence[Size], data: DataSet, folder: Path, full_ap50: float
) -> dict[str, float]:
    """Returns its score, or nothing where it loses too much to be kept."""

    def calibration_input(index: int) -> Image:
        image = data.train[index]
        size = choose_input_size((image.width, image.height), sizes)
        return export.network_input(read_image(image.path), size)

    chosen = np.random.default_rng(0).permutation(len(data.train))[:_CALIBRATION_IMAGES]
    int8 = quantized(plain, [*map(calibration_input, chosen)])
    export.write_graph(int8, sizes[0], folder / INT8_FILE)
    try:
        ap50 = _validated(folder, "int8", data.val).ap50
        if find_spec("openvino"):  # It rounds otherwise, and is what a robot's CPU will run.
            _checked(folder, "openvino", "int8").close()
        if (loss := full_ap50 - ap50) > _MOST_INT8_LOSS:
            raise InferenceError(f"it loses {loss:.3f} of AP50")
    except InferenceError as error:
        _log.warning("the model has no INT8 form, so CPUs will run it in FP32: %s", error)
        (folder / INT8_FILE).unlink()
        return {}
    return {"ap50_int8": round(ap50, 4)}


def _validated(folder: Path, precision: str, images: Sequence[LabelledImage]) -> Evaluation:
    return evaluate(_checked(folder, "cpu", precision), images)


def _checked(folder: Path, runtime: str, precision: str) -> Detector:
    settings = DetectionSettings(
        model=str(folder.resolve()), runtime=runtime, precision=precision, min_score=LOWEST_SCORE
    )
    detector = Detector(settings)
    for size in detector.model.input_sizes:
        detector.network_at(size)  # Each is checked against torch's result as it loads.
    return detector
