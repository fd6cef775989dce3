"""`count`: how many of each class are in each image."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from picking_perception.cli.photo_job import add_photo_options, photo_job


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--csv", type=Path, metavar="FILE", help="Write a row for each image.")
    ground = parser.add_mutually_exclusive_group().add_argument
    ground(
        "--area",
        type=_above_zero,
        metavar="M2",
        help="The ground that each image shows, in square metres. Adds the density.",
    )
    ground(
        "--pixel-size",
        type=_above_zero,
        metavar="M",
        help="Or the width of ground that a pixel shows, in metres.",
    )
    add_photo_options(parser)


def run(args: Namespace) -> None:
    from picking_perception.detection.counting import Counts
    from picking_perception.reporting.annotate import annotate_count
    from picking_perception.reporting.photos import ImageTable

    with photo_job(args, args.csv) as job:
        crop = job.model.crop
        counts = Counts(crop, job.wanted_labels, has_area=bool(args.area or args.pixel_size))
        table = ImageTable(job.media, [(name, ()) for name in counts.header], args.csv, job.stack)
        for picture, items in job.items():
            height, width = picture.image.shape[:2]
            area = args.area or width * height * (args.pixel_size or 0) ** 2
            table.add(picture, counts.add(items, area))
            if job.copies:
                job.copies.add(picture, annotate_count(picture.image, items, crop))
        if table.has_video:
            print("Frames are not added up: one fruit is in many. `replay` counts distinct fruit.")
        elif len(job.media) > 1:
            table.print_total(counts.in_all())
        if counts.has_groups:
            print("A group is one box round several fruit. Its fruit are not counted singly.")


def _above_zero(text: str) -> float:
    try:
        if 1e-9 <= (value := float(text)) < 1e15:
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number above 0, such as 0.25, not {text!r}")
