"""One training job, from labelled images to a model folder."""

import logging
import math
import tempfile
import zlib
from dataclasses import asdict, replace
from pathlib import Path

import torch

from picking_perception.core.arrays import Image
from picking_perception.core.errors import InputError
from picking_perception.core.files import files_below
from picking_perception.datasets.labelled import DataSet
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.scene_maps import SCENE_TAG
from picking_perception.datasets.split import with_validation
from picking_perception.datasets.trained_on import digest, read_trained_on, write_trained_on
from picking_perception.detection.card import CARD_FILE, ModelCard, read_card
from picking_perception.detection.meanings import crop_named, stated
from picking_perception.detection.model import INT8_FILE, model_path
from picking_perception.detection.resize import Resize
from picking_perception.evaluation.plots import plot_losses, plot_precision_recall
from picking_perception.sources.images import read_image
from picking_perception.training.architectures.backbones import (
    has_published_weights,
    load_backbone_weights,
)
from picking_perception.training.architectures.base import Architecture
from picking_perception.training.architectures.catalogue import build
from picking_perception.training.batches import Batches
from picking_perception.training.export import (
    FAST_SHAPES,
    PAPER_SHAPES,
    SMALL_SHAPES,
    input_sizes,
    network_input,
    torch_reference,
)
from picking_perception.training.fit import Budget, Fit, loader_workers
from picking_perception.training.model_folder import write_model_folder
from picking_perception.training.options import ARCHITECTURES, OPTIMIZERS, Method, TrainingOptions
from picking_perception.training.reference_picture import drawings
from picking_perception.training.stored import Shortlist, load_weights, stored_method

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
    method = _method(options, data, parent)
    card = _first_card(options, method, data, parent)
    trained_on = _trained_on(options, data)
    given = options.reference_image
    pictures = [read_image(given)] if given else list(drawings(data.train))

    torch.manual_seed(options.seed)
    batches = Batches(
        data.train,
        data.classes,
        method,
        size=options.size,
        seed=options.seed,
        workers=loader_workers(),
    )
    network = _first_network(options, method, data, batches)
    fit = Fit(network, method, out / CHECKPOINT_FILE, _identity(options, method, data, parent))
    fit.run(batches, Budget(60 * (options.minutes or math.inf), options.steps or math.inf))

    card.training.update(steps=len(fit.losses), minutes=round(fit.seconds / 60, 1))
    fit.average.finish()
    reference = _best_known(pictures, fit.average.cpu(), card, options.size)
    with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as partial:
        folder = Path(partial)
        card, evaluation = write_model_folder(fit.average, card, data, reference, folder)
        write_trained_on(trained_on, folder)
        plot_losses(fit.losses, folder / "loss.png")
        plot_precision_recall(evaluation, card.threshold, folder / "precision-recall.png")
        (out / INT8_FILE).unlink(missing_ok=True)
        for file in folder.iterdir():
            file.replace(out / file.name)
    return card


def _trained_on(options: TrainingOptions, data: DataSet) -> set[str]:
    """A model knows what its parent learnt from, too."""
    inherited = read_trained_on(model_path(options.start_from) if options.start_from else None)
    if seen := sum(digest(image.path) in inherited for image in data.val):
        logging.getLogger(__name__).warning(
            "%s was trained on %d of the validation images, so scores will flatter",
            *(options.start_from, seen),
        )
    return inherited | {digest(image.path) for image in data.train}


def _best_known(pictures: list[Image], network: Architecture, card: ModelCard, size: int) -> Image:
    """The picture in which the network is surest of its boxes, no larger than its input."""
    shortlist = Shortlist(network, card.all_input_sizes)
    picture = max(
        pictures,
        key=lambda each: torch_reference(shortlist, each, card.input_sizes[0]).best.scores.sum(),
    )
    fitted = Resize.between((picture.shape[1], picture.shape[0]), (size, size)).scaled
    scaled: Image = network_input(picture, fitted)[0]
    return scaled


def _method(options: TrainingOptions, data: DataSet, parent: ModelCard | None) -> Method:
    given = dict(options.method)
    usual = stored_method(parent) if parent else ARCHITECTURES[given.get("arch", "fast")]
    for name in ("arch", "backbone") if parent else ():
        if given.get(name, own := getattr(usual, name)) != own:
            raise InputError(f"--from {options.start_from} has --{name} {own}, not {given[name]}")
    outlined = [bool(i.outline) for image in data.train for i in image.instances if not i.crowd]
    if usual.arch == "fast":
        given.setdefault("masks", 2 * sum(outlined) >= len(outlined))
    has_maps = any(SCENE_TAG in image.tags for image in data.train)
    if given.setdefault("scene", has_maps and given.get("masks", False)) and not has_maps:
        raise InputError(f"{options.data} has no scene maps to learn from")
    if given.get("optimizer", usual.optimizer) != usual.optimizer:
        given.setdefault("learning_rate", OPTIMIZERS[given["optimizer"]])
    if given.get("optimizer") == "sgd":
        given.setdefault("weight_decay", 1e-4)
    method = replace(usual, **given)
    if method.masks and not any(outlined):
        raise InputError(f"{options.data} has no polygons or masks to learn masks from")
    return method


def _first_network(
    options: TrainingOptions, method: Method, data: DataSet, batches: Batches
) -> Architecture:
    has_weights = options.start_from or options.backbone_weights
    download = options.pretrained and not (has_weights or (options.out / CHECKPOINT_FILE).exists())
    network = build(method, len(data.classes), pretrained=download)
    if options.backbone_weights:
        load_backbone_weights(network.pretrained_part(), options.backbone_weights)
    if options.start_from:
        load_weights(network, model_path(options.start_from), data.classes)
    else:
        network.suit_to(batches)
    if has_weights or (options.pretrained and has_published_weights(method.backbone)):
        network.freeze_slow_layers()
    elif method.freeze_backbone:
        raise InputError(f"{method.backbone} starts from random weights here, so cannot be frozen")
    if method.freeze_backbone:
        network.freeze_backbone()
    if method.alternating:
        network.alternate()
    return network


def _identity(
    options: TrainingOptions, method: Method, data: DataSet, parent: ModelCard | None
) -> str:
    """What a checkpoint must share with the run that resumes it."""
    labels = zlib.crc32(repr([(image.path.name, image.instances) for image in data.train]).encode())
    usual = asdict(Method(backbone=method.backbone))
    unusual = "".join(f", {k} {v}" for k, v in asdict(method).items() if v != usual[k])
    start = parent.name if parent else method.backbone
    return f"from {start}, labels {labels:08x}, size {options.size}, seed {options.seed}{unusual}"


def _first_card(
    options: TrainingOptions, method: Method, data: DataSet, parent: ModelCard | None
) -> ModelCard:
    crop, looseness = crop_named(data.classes), 1.0
    if parent and parent.crop.labels == data.classes:
        crop = parent.crop
    crop = stated(crop, (), data.about.diameter_range)
    crop = replace(crop, shape=data.about.shape or crop.shape)
    if (options.out / CARD_FILE).exists():  # What the user wrote in it outlives more training.
        earlier = read_card(options.out)
        crop, looseness = earlier.crop, earlier.box_looseness
    crop = stated(crop, options.pick, options.diameter_range or ())
    crop = replace(crop, shape=options.shape or crop.shape)
    training = {
        "architecture": method.arch,
        "backbone": method.backbone,
        "masks": method.masks,
        "scene": method.scene,
        "command": options.command,
        "data": f"{len(data.train)} training and {len(data.val)} validation images",
        "credit": options.credit or data.about.credit or "not stated",
        "licence": options.licence or data.about.licence or "not stated",
    }
    if drawn := [image for image in data.train + data.val if image.is_model_labelled]:
        training["model_labelled"] = f"{len(drawn)} images"
    if parent:
        training["from"] = {"name": parent.name} | {
            k: v for k, v in parent.training.items() if k in ("credit", "licence", "from")
        }
    # Only the full range of views teaches a network fruit of every size.
    at_any_size = method.is_one_stage and not method.plain_views
    return ModelCard(
        name=options.out.resolve().name,
        crop=crop,
        threshold=0.5,
        box_looseness=looseness,
        input_sizes=input_sizes(options.size, FAST_SHAPES if at_any_size else PAPER_SHAPES),
        small_input_sizes=input_sizes(options.size, SMALL_SHAPES if at_any_size else ()),
        training=training,
    )
