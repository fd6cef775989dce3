"""`evaluate`: a model's scores on labelled images."""

import json
from argparse import ArgumentParser, Namespace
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
    settings, data = settings_from(args), load_data_set(args.data)
    images = data.val or data.train
    if not any(image.instances for image in images):
        raise InputError(f"{args.data}: its validation images have no labelled object")
    with Detector(settings.updated({"min_score": LOWEST_SCORE})) as detector:
        evaluation = evaluate(detector, images)
    threshold = 0.0 if args.min_score == 0 else settings.min_score or detector.model.threshold
    scores = scores_of(evaluation, threshold)
    print(f"{detector.model.name} on {detector.runtime_name} in {detector.precision}")
    print(scores_as_text(scores))
    if args.out:
        from picking_perception.evaluation.plots import plot_precision_recall

        with whole_file(args.out / "scores.json") as partial:
            partial.write_text(json.dumps(scores, indent=1) + "\n")
        plot_precision_recall(evaluation, threshold, args.out / "precision-recall.png")
        write_worst_mistakes(evaluation, threshold, args.out / "mistakes")
