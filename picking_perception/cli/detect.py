"""`detect`: photos, folders or video, in 2D."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from picking_perception.cli.photo_job import add_photo_options, photo_job


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--coco", type=Path, metavar="FILE", help="Write a COCO results list.")
    parser.add_argument(
        "--scene",
        type=Path,
        metavar="DIR",
        help="Write a PNG for each photo: 0 rigid or unknown, 1 leaf, 2 fruit, 3 person.",
    )
    add_photo_options(parser)


def run(args: Namespace) -> None:
    from picking_perception.reporting.annotate import annotate
    from picking_perception.reporting.photos import CocoResults
    from picking_perception.reporting.text import printable, tally

    with photo_job(args, args.coco, args.scene) as job:
        labels = job.model.crop.labels
        results = CocoResults(args.coco, labels, job.stack) if args.coco else None
        for image_id, picture, found in job:
            frame = "" if picture.frame is None else f", frame {picture.frame}"
            counts = Counter(labels[index] for index in found.classes)
            print(printable(f"{picture.medium.name}{frame}: {tally(counts) or 'nothing'}"))
            if results:
                results.add(image_id, picture, found)
            if job.scenes and found.scene:
                job.scenes.add(picture, found.scene)
            if job.copies:
                job.copies.add(picture, annotate(picture.image, found, labels))
