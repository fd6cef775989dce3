"""`train`: a model folder from labelled images."""

import dataclasses
import shlex
import sys
from argparse import ArgumentError, ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

import yaml

from picking_perception.core.documents import in_plain_words
from picking_perception.core.errors import InputError
from picking_perception.core.resources import resource_folder
from picking_perception.detection.card import CARD_FILE, SHAPES, ModelCard
from picking_perception.training.options import (
    ARCHITECTURES,
    DEFAULT_MINUTES,
    OPTIMIZERS,
    Method,
    TrainingOptions,
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="Labelled images: COCO, YOLO, VOC or LabelMe.")
    add("--out", type=Path, required=True, metavar="DIR", help="The model. Run again to resume.")
    add("--recipe", metavar="NAME", help="A YAML file of the options below, or a paper's name.")
    _add_recipe_arguments(parser)


def _add_recipe_arguments(parser: ArgumentParser) -> None:
    def switch(name: str, text: str) -> None:
        add(name, action=BooleanOptionalAction, help=text)

    add = parser.add_argument_group("the network").add_argument
    add("--arch", choices=ARCHITECTURES, help="Default: fast.")
    add("--from", dest="start_from", metavar="MODEL", help="A model to start from.")
    add("--backbone", metavar="NAME", help="A timm name, or zf or vgg-cnn-m-1024.")
    add("--backbone-weights", type=Path, metavar="FILE", help="In place of a download.")
    switch("--pretrained", "Download the backbone's weights (the default), or start at random.")
    switch("--masks", "For the fast architecture. Default: where most labels have outlines.")
    switch("--scene", "Learn a scene map too. Default: where there are masks and scene maps.")
    add("--size", type=int, metavar="PX", help=f"Longer side. Default: {TrainingOptions.size}.")

    add = parser.add_argument_group("the schedule (defaults depend on --arch)").add_argument
    add("--minutes", type=float, metavar="N", help=f"Default: {DEFAULT_MINUTES:g}.")
    add("--steps", type=int, metavar="N", help="Steps to train for, in place of minutes.")
    add("--optimizer", choices=OPTIMIZERS)
    add("--learning-rate", type=float, nargs="+", metavar="R", help="Several make a sweep.")
    add("--backbone-rate", type=float, metavar="SHARE", help="Of that rate. Default: 1.")
    add("--class-rate", type=float, metavar="TIMES", help="For the class layers. Default: 1.")
    add("--weight-decay", type=float, metavar="D")
    add("--batch", type=int, metavar="N", help="Views in each step.")
    add("--view", type=int, metavar="PX", help="The side of each view.")
    switch("--plain-views", "Vary only scale, mirroring, hue, saturation and exposure.")
    switch("--freeze-backbone", "Train only what follows the backbone, which is much quicker.")
    switch("--alternating", "Train Faster R-CNN's two stages in turn, in four steps.")
    switch("--aligned-loss", "Train YOLOv3 with the loss of `fast`, which learns sooner.")
    add("--seed", type=int, help="Default: 0.")

    add = parser.add_argument_group("the model's card").add_argument
    add("--shape", choices=SHAPES, help="The fruit's shape, for 3D. Default: sphere.")
    add("--diameter-range", type=float, nargs=2, metavar="M", help="Its widths, in metres.")
    add("--pick", nargs="+", metavar="CLASS", help="The classes that an arm may pick.")
    add("--reference-image", type=Path, metavar="FILE", help="Stored, in place of a drawn one.")
    add("--credit", help="Who made the data.")
    add("--licence", help="The data's licence. Default: as the data state it.")


def run(args: Namespace) -> None:
    given = _given(args)
    recipe = _read_recipe(args.recipe) if args.recipe else {}
    if given.keys() & {"minutes", "steps"}:
        recipe.update(minutes=None, steps=None)
    elif not recipe.keys() & {"minutes", "steps"}:
        recipe["minutes"] = DEFAULT_MINUTES
    if given.get("optimizer", recipe.get("optimizer")) != recipe.get("optimizer"):
        # A rate or decay for one optimizer is no use to another.
        recipe = {k: v for k, v in recipe.items() if k not in ("learning_rate", "weight_decay")}
    chosen = recipe | given
    chosen["command"] = shlex.join(["picking-perception", *sys.argv[1:]])
    rates = list(dict.fromkeys(chosen.pop("learning_rate", [])))
    if len(rates) == 1:
        chosen["learning_rate"] = rates[0]
    chosen |= {name: tuple(chosen[name]) for name in ("diameter_range", "pick") if name in chosen}
    options = TrainingOptions(method=_fields(Method, chosen), **_fields(TrainingOptions, chosen))

    from picking_perception.training.sweep import sweep
    from picking_perception.training.train import train

    _describe(*(sweep(options, rates, print) if len(rates) > 1 else (train(options), options.out)))


def _given(args: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if value is not None}


def _fields(kind: Any, chosen: dict[str, Any]) -> dict[str, Any]:
    return {f.name: chosen[f.name] for f in dataclasses.fields(kind) if f.name in chosen}


def _read_recipe(name: str) -> dict[str, Any]:
    """A recipe's lines are checked as the options that they stand for."""
    shipped = {path.stem: path for path in (resource_folder("config") / "papers").glob("*.yaml")}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"there is no recipe '{name}': give a file, or one of {sorted(shipped)}")
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    _add_recipe_arguments(parser)
    try:
        content = yaml.safe_load(path.read_bytes())
        if not isinstance(content, dict):
            raise InputError(f"{path}: expected lines of the form 'option: value'")
        words = [word for key, value in content.items() for word in _words(str(key), value)]
        known, unknown = parser.parse_known_args(words)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {in_plain_words(error)}") from error
    except ArgumentError as error:
        raise InputError(f"{path}: {error}") from error
    if unknown:
        raise InputError(f"{path}: train has no option {' '.join(unknown)}")
    return _given(known)


def _words(key: str, value: Any) -> list[str]:
    option = key.replace("_", "-")
    if isinstance(value, bool):
        return [f"--{option}" if value else f"--no-{option}"]
    return [f"--{option}", *map(str, value)] if isinstance(value, list) else [f"--{option}={value}"]


def _describe(card: ModelCard, folder: Path) -> None:
    scores = card.scores
    masks = f", and {scores['mask_ap50']:.3f} for masks" if "mask_ap50" in scores else ""
    print(
        f"validation: AP50 {scores['ap50']:.3f}{masks}; at the threshold of {card.threshold:g}, "
        f"precision {scores['precision']:.3f} and recall {scores['recall']:.3f}"
    )
    if drawn := card.training.get("model_labelled"):
        print(f"of the data, {drawn} are model-labelled: scores on them show agreement only")
    crop = card.crop
    if crop.size_is_stated:
        low, high = crop.diameter_range
        print(f"for 3D, each fruit is taken as a {crop.shape} {low:g} to {high:g} m wide")
    else:
        print("no fruit is offered to an arm until you state its size, with --diameter-range")
    picked = [
        c.name
        for c in crop.classes
        if c.pick and c.ripe and not (c.occluded or c.defective or c.group)
    ]
    print(f"these classes may be picked: {', '.join(picked) or 'none; name them with --pick'}")
    print(f"check both in {folder / CARD_FILE}")
    print(f"use it with --model {shlex.quote(str(folder))}")
