"""One training job, from labelled images to a model folder."""

import math
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path

import torch

from picking_perception.crop import Crop
from picking_perception.datasets.labelled import DataSet
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.split import with_validation
from picking_perception.detection.card import CARD_FILE, ModelCard, read_card
from picking_perception.detection.meanings import guessed_classes
from picking_perception.detection.model import INT8_FILE, model_path
from picking_perception.detection.resize import Resize
from picking_perception.errors import InputError
from picking_perception.evaluation.plots import plot_losses, plot_precision_recall
from picking_perception.files import files_below
from picking_perception.sources.images import read_image
from picking_perception.training.batches import Batches
from picking_perception.training.export import input_sizes, network_input
from picking_perception.training.fit import Budget, Fit, loader_workers
from picking_perception.training.model_folder import write_model_folder
from picking_perception.training.network import FastDetector
from picking_perception.training.options import DEFAULT_BACKBONE, TrainingOptions
from picking_perception.training.stored import stored_network

CHECKPOINT_FILE = "checkpoint.safetensors"


def train(options: TrainingOptions) -> ModelCard:
    """Resumes, if `options.out` holds the checkpoint of an earlier run."""
    out = options.out
    if out.exists() and any(files_below(out)) and not (out / CHECKPOINT_FILE).exists():
        raise InputError(f"{out} already holds other files: choose a new folder for --out")
    parent = read_card(model_path(options.start_from)) if options.start_from else None
    data = with_validation(load_data_set(options.data), options.seed)
    if not all(any(image.instances for image in part) for part in (data.train, data.val)):
        raise InputError(f"{options.data}: training and validation each need a labelled object")
    card = _first_card(options, data, parent)
    busiest = max(data.val, key=lambda image: len(image.instances)).path
    picture = read_image(options.reference_image or busiest)
    backbone = card.training["backbone"]

    torch.manual_seed(options.seed)
    if parent:
        network = stored_network(model_path(options.start_from), data.classes)
    else:
        download = options.pretrained and not (out / CHECKPOINT_FILE).exists()
        network = FastDetector(backbone, len(data.classes), pretrained=download)
    if options.pretrained:
        network.freeze_slow_layers()
    labels = zlib.crc32(repr([(image.path.name, image.instances) for image in data.train]).encode())
    start = parent.name if parent else backbone
    identity = f"from {start}, labels {labels:08x}, size {options.size}, seed {options.seed}"
    fit = Fit(network, out / CHECKPOINT_FILE, identity)
    batches = Batches(
        data.train, data.classes, size=options.size, seed=options.seed, workers=loader_workers()
    )
    fit.run(batches, Budget(60 * (options.minutes or math.inf), options.steps or math.inf))

    card.training.update(steps=len(fit.losses), minutes=round(fit.seconds / 60, 1))
    fitted = Resize.between((picture.shape[1], picture.shape[0]), (options.size,) * 2).scaled
    with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as partial:
        folder = Path(partial)
        reference = network_input(picture, fitted)[0]
        card, evaluation = write_model_folder(fit.average.cpu(), card, data, reference, folder)
        plot_losses(fit.losses, folder / "loss.png")
        plot_precision_recall(evaluation, card.threshold, folder / "precision-recall.png")
        (out / INT8_FILE).unlink(missing_ok=True)
        for file in folder.iterdir():
            file.replace(out / file.name)
    return card


def _first_card(options: TrainingOptions, data: DataSet, parent: ModelCard | None) -> ModelCard:
    crop, looseness = Crop(guessed_classes(data.classes)), 1.0
    if parent and parent.crop.labels == data.classes:
        crop = parent.crop
    if (options.out / CARD_FILE).exists():  # What the user wrote in it outlives more training.
        earlier = read_card(options.out)
        crop, looseness = earlier.crop, earlier.box_looseness
    crop = replace(
        crop,
        shape=options.shape or crop.shape,
        diameter_range=options.diameter_range or crop.diameter_range,
    )
    training = {
        "architecture": "fast",
        "backbone": parent.training.get("backbone")
        if parent
        else options.backbone or DEFAULT_BACKBONE,
        "command": options.command,
        "data": f"{len(data.train)} training and {len(data.val)} validation images",
        "credit": options.credit or data.credit or "not stated",
        "licence": options.licence or "not stated",
    }
    if parent:
        training["from"] = {"name": parent.name} | {
            k: parent.training.get(k) for k in ("credit", "licence")
        }
    return ModelCard(
        name=options.out.resolve().name,
        crop=crop,
        threshold=0.5,
        box_looseness=looseness,
        input_sizes=input_sizes(options.size),
        training=training,
    )
