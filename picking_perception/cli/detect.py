"""`detect`: photos, folders or video, in 2D."""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.errors import InputError
from picking_perception.files import refuse_overwriting


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", type=Path, nargs="+", metavar="PATH", help="Photos, videos or folders of them.")
    add("--coco", type=Path, metavar="FILE", help="Write a COCO results list.")
    add("--annotate", type=Path, metavar="DIR", help="Write copies with the boxes drawn in.")
    add("--min-score", type=float, metavar="S", help="Default: the model's own threshold.")
    add_settings_options(parser)


def run(args: Namespace) -> None:
    from picking_perception.detection.detector import Detector
    from picking_perception.reporting.annotate import annotate
    from picking_perception.reporting.photos import AnnotatedCopies, CocoResults
    from picking_perception.sources.photos import find_media, pictures
    from picking_perception.sources.read_ahead import read_ahead

    settings, media = settings_from(args), find_media(args.paths, skip=args.annotate)
    if args.min_score == 0:  # As a setting, 0 stands for the model's threshold.
        settings = settings.updated({"min_score": 1e-6})
    damaged: list[InputError] = []
    with ExitStack() as stack:
        detector = stack.enter_context(Detector(settings))
        labels = detector.model.crop.labels
        copies = AnnotatedCopies(args.annotate, stack) if args.annotate else None
        refuse_overwriting(
            [args.coco, *(map(copies.path_for, media) if copies else ())],
            [args.config, *detector.model.files, *(medium.path for medium in media)],
        )
        results = CocoResults(args.coco, labels, stack) if args.coco else None
        for warning in detector.warnings:
            logging.warning(warning)
        for image_id, picture in enumerate(stack.enter_context(read_ahead(pictures(media)))):
            if isinstance(picture, InputError):
                damaged.append(picture)
                continue
            found = detector.detect(picture.image)
            counts = Counter(labels[index] for index in found.classes)
            place = picture.medium.name + (
                "" if picture.frame is None else f", frame {picture.frame}"
            )
            print(
                f"{place}: {', '.join(f'{n} {label}' for label, n in counts.items()) or 'nothing'}"
            )
            if results:
                results.add(image_id, picture, found)
            if copies:
                copies.add(picture, annotate(picture.image, found, labels))
        if len(damaged) == len(media) == 1 and not media[0].is_video:
            raise damaged[0]
    if damaged:
        raise InputError(f"{'; '.join(map(str, damaged))}; all else was done")
