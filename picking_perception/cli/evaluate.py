"""`evaluate`: a model's scores on labelled images."""

import json
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.errors import InputError
from picking_perception.core.files import whole_file

if TYPE_CHECKING:
    from picking_perception.datasets.labelled import LabelledImage
    from picking_perception.detection.model import Model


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
    add("--with-trained", action="store_true", help="Also score images that the model learnt from.")
    add(
        "--ignore-classes",
        action="store_true",
        help="Let any class match any. Default: where model and labels share no class.",
    )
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
    with Detector(settings.updated({"min_score": LOWEST_SCORE})) as detector:
        model = detector.model
        images, trained = _chosen(data.val or data.train, model, with_trained=args.with_trained)
        if not any(not each.crowd for image in images for each in image.instances):
            raise InputError(f"{args.data}: its validation images have no labelled object")
        if is_baseline := not set(data.classes) & set(model.crop.labels):
            logging.warning(
                "%s knows none of the labels' classes (%s), so any class matches any: a baseline",
                *(model.name, ", ".join(data.classes)),
            )
        evaluation = evaluate(detector, images, by_class=not (is_baseline or args.ignore_classes))
    if drawn := sum(image.is_model_labelled for image in images):
        logging.warning("%d images are model-labelled: on those, scores show agreement only", drawn)
    threshold = 0.0 if args.min_score == 0 else settings.min_score or detector.model.threshold
    scores = scores_of(evaluation, threshold) | {"trained_on": trained, "model_labelled": drawn}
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


def _chosen(
    images: Sequence["LabelledImage"], model: "Model", *, with_trained: bool
) -> tuple[Sequence["LabelledImage"], int]:
    """The images to score, and how many of them the model is known to have learnt from."""
    from picking_perception.datasets.trained_on import digest, read_trained_on

    known = read_trained_on(model.folder)
    unseen = [image for image in images if digest(image.path) not in known] if known else images
    if not (trained := len(images) - len(unseen)):
        return images, 0
    fact = f"{model.name} was trained on {trained} of these {len(images)} images"
    if with_trained or not unseen:
        logging.warning("%s, so the scores flatter it", fact)
        return images, trained
    logging.warning("%s, so only the other %d are scored", fact, len(unseen))
    return unseen, 0
