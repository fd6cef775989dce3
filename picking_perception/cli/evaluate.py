"""`evaluate`: a model's scores on labelled images."""

import json
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.errors import InputError
from picking_perception.core.files import whole_file


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help="Labelled images. Of a split set, validation is used.",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="A new folder for scores.json, a plot and the worst mistakes.",
    )
    add("--min-score", type=float, metavar="S", help="Default: the model's own threshold.")
    add_settings_options(parser)


def run(args: Namespace) -> None:
    from picking_perception.datasets.load import load_data_set
    from picking_perception.detection.detector import Detector
    from picking_perception.evaluation.detection import LOWEST_SCORE, evaluate
    from picking_perception.evaluation.report import scores_as_text, scores_of, write_worst_mistakes

    if args.out and args.out.exists() and any(args.out.iterdir()):
        raise InputError(f"{args.out} already holds files: choose a new folder for --out")
    if args.out:  # Where Matplotlib is missing, that is said before the work and not after.
        from picking_perception.evaluation.plots import plot_precision_recall
    settings, data = settings_from(args), load_data_set(args.data, for_scoring=True)
    images = data.val or data.train
    if not any(not each.crowd for image in images for each in image.instances):
        raise InputError(f"{args.data}: its validation images have no labelled object")
    with Detector(settings.updated({"min_score": LOWEST_SCORE})) as detector:
        evaluation = evaluate(detector, images)
    threshold = 0.0 if args.min_score == 0 else settings.min_score or detector.model.threshold
    scores = scores_of(evaluation, threshold)
    print(f"{detector.model.name} on {detector.runtime_name} in {detector.precision}")
    print(scores_as_text(scores))
    if args.out:
        with ExitStack() as stack:  # All or none, since a folder that holds any is refused.
            names = ("scores.json", "precision-recall.png", "mistakes")
            figures, plot, mistakes = (stack.enter_context(whole_file(args.out / n)) for n in names)
            figures.write_text(json.dumps(scores, indent=1) + "\n")
            plot_precision_recall(evaluation, threshold, plot)
            mistakes.mkdir()
            write_worst_mistakes(evaluation, threshold, mistakes)
