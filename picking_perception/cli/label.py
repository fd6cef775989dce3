"""`label`: boxes and masks for many pictures, from a few labelled ones."""

import dataclasses
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from picking_perception.core.errors import SettingsError
from picking_perception.detection.card import SHAPES
from picking_perception.labelling.options import LabellingOptions
from picking_perception.settings import load_settings
from picking_perception.sources.settings import SourceSettings
from picking_perception.training.options import TrainingOptions


def add_arguments(parser: ArgumentParser) -> None:
    add, usual = parser.add_argument, LabellingOptions
    add("photos", type=Path, metavar="PHOTOS", help="A folder, a video, a bag or a pick log.")
    add("--examples", type=Path, required=True, metavar="DATA", help="About five labelled photos.")
    add("--out", type=Path, required=True, metavar="DIR", help="A new folder for the data set.")
    add("--from", dest="start_from", metavar="MODEL", help=f"Default: {usual.start_from}.")
    add("--steps", type=int, metavar="N", help=f"Steps to learn for. Default: {usual.steps}.")
    add("--min-score", type=float, metavar="S", help=f"Of a label. Default: {usual.min_score}.")
    add("--shape", choices=SHAPES, help="The fruit's shape, to measure it by. Default: sphere.")
    add("--no-sam", dest="sam", action="store_false", help="Rougher masks, with no download.")
    add("--seed", type=int, help=f"Default: {usual.seed}.")
    add("--config", type=Path, metavar="FILE", help="Settings. Those of the inputs are used.")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="A setting of the inputs.")


def run(args: Namespace) -> None:
    given = {f.name: getattr(args, f.name) for f in dataclasses.fields(LabellingOptions)}
    options = LabellingOptions(**{k: value for k, value in given.items() if value is not None})
    settings = load_settings(args.config, args.set)
    for name in (each.partition("=")[0].strip() for each in args.set):
        if name not in {f.name for f in dataclasses.fields(SourceSettings)}:
            raise SettingsError(f"{name} has no effect on label, which sets only its inputs")

    from picking_perception.labelling.label import label
    from picking_perception.labelling.output import ANNOTATIONS_FILE, REVIEW_FILE, SKIPPED_FILE

    done, out = label(options, settings), options.out
    drawn = [proposal for proposal in done.proposals if proposal.image.is_model_labelled]
    objects = sum(len(proposal.scores) for proposal in drawn)
    print(f"{out / ANNOTATIONS_FILE}: {objects} model-labelled objects in {len(drawn)} images")
    print(
        f"that is {objects / len(drawn):.1f} an image, and the examples have "
        f"{done.in_an_example:.1f}: if fruit are missed, lower --min-score"
    )
    if kept := len(done.proposals) - len(drawn):
        print(f"{kept} more images are examples, and keep their own labels")
    if done.duplicates:
        print(f"{done.duplicates} near-duplicates were skipped: see {out / SKIPPED_FILE}")
    if widths := done.about.diameter_range:
        print(f"the crop's size, for the card: --diameter-range {widths[0]:g} {widths[1]:g}")
    if not objects:
        print("nothing was found: give examples that look like these photos")
        return
    print(f"correct the least sure images first: {out / REVIEW_FILE} has them in order")
    command = ["picking-perception", "train", str(out), "--from", options.start_from]
    command += ["--size", str(done.size)] * (done.size != TrainingOptions.size)
    print(f"then: {shlex.join(command)} --out MODEL")
