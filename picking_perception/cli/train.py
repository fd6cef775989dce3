"""`train`: a model folder from labelled images."""

import dataclasses
import shlex
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from picking_perception.detection.card import CARD_FILE, SHAPES
from picking_perception.training.options import DEFAULT_BACKBONE, DEFAULT_MINUTES, TrainingOptions


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help="Labelled images: COCO, YOLO, Pascal VOC or LabelMe.",
    )
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="The model folder. Run again to resume.",
    )
    add("--arch", choices=["fast"], default="fast", help="The architecture.")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--from", dest="start_from", metavar="MODEL", help="A model to start from.")
    start.add_argument(
        "--backbone", metavar="NAME", help=f"A timm name. Default: {DEFAULT_BACKBONE}."
    )
    add(
        "--no-pretrained",
        dest="pretrained",
        action="store_false",
        help="Start from random weights.",
    )
    add(
        "--minutes",
        type=float,
        metavar="N",
        help=f"Time to train for. Default: {DEFAULT_MINUTES:g}.",
    )
    add("--steps", type=int, metavar="N", help="Steps to train for, which repeats exactly.")
    add(
        "--size",
        type=int,
        metavar="PX",
        help=f"The input's longer side. Default: {TrainingOptions.size}.",
    )
    add("--seed", type=int, help="Default: 0.")
    add("--shape", choices=SHAPES, help="The fruit's shape, for 3D. Default: sphere.")
    add(
        "--diameter-range",
        type=float,
        nargs=2,
        metavar="M",
        help="Its least and greatest width, in metres.",
    )
    add(
        "--reference-image",
        type=Path,
        metavar="FILE",
        help="Stored in the model to check runtimes. Default: a validation image.",
    )
    add("--credit", help="Who made the data, for the model's card.")
    add("--licence", help="The data's licence, for the model's card.")


def run(args: Namespace) -> None:
    if args.minutes is None and args.steps is None:
        args.minutes = DEFAULT_MINUTES
    args.diameter_range = args.diameter_range and tuple(args.diameter_range)
    args.command = shlex.join(["picking-perception", *sys.argv[1:]])
    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(TrainingOptions)}
    options = TrainingOptions(**{name: value for name, value in given.items() if value is not None})

    from picking_perception.training.train import train

    card = train(options)
    scores = card.scores
    print(
        f"validation: AP50 {scores['ap50']:.3f}; at the threshold of {card.threshold:g}, "
        f"precision {scores['precision']:.3f} and recall {scores['recall']:.3f}"
    )
    low, high = card.crop.diameter_range
    print(f"for 3D, each fruit is taken as a {card.crop.shape} {low:g} to {high:g} m wide")
    picked = [c.name for c in card.crop.classes if c.ripe and not (c.occluded or c.defective)]
    print(f"going by their names, these classes may be picked: {', '.join(picked) or 'none'}")
    print(f"check both in {args.out / CARD_FILE}")
    print(f"use it with --model {shlex.quote(str(args.out))}")
