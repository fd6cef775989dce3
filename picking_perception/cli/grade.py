"""`grade`: each item's worst class."""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from picking_perception.cli.photo_job import add_photo_options, photo_job


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--csv", type=Path, metavar="FILE", help="Write a row for each item.")
    add_photo_options(parser)


def run(args: Namespace) -> None:
    from picking_perception.detection.grading import Condition, conditions
    from picking_perception.reporting.annotate import annotate_grades
    from picking_perception.reporting.photos import ImageTable
    from picking_perception.reporting.text import printable, tally

    with photo_job(args, args.csv) as job:
        crop = job.model.crop
        labels, states = crop.labels, conditions(crop)
        if Condition.UNGRADED in states:
            logging.warning(
                f"{job.model.name} has no class that is defective or unripe, so it cannot grade: "
                "give a --model that was trained on quality classes"
            )
        columns = [("item", ()), ("grade", labels), ("condition", tuple(Condition))]
        columns += [(name, ()) for name in ("score", "x1", "y1", "x2", "y2")]
        table = ImageTable(job.media, columns, args.csv, job.stack)
        grades: Counter[str] = Counter()
        empty = 0
        for picture, found in job.items():
            items = found[found.boxes[:, 0].argsort(kind="stable")]
            for row, index in enumerate(items.classes):
                score, box = round(float(items.scores[row]), 3), items.boxes[row].tolist()
                grade = [labels[index], states[index].value]
                table.add(picture, [row + 1, *grade, score, *map(round, box)])
                grades[labels[index]] += 1
            if not len(items):
                table.add(picture, [None, "empty", "empty", *[None] * 5])
                empty += 1
            if job.copies:
                job.copies.add(picture, annotate_grades(picture.image, items, crop))
        if not table.has_video:  # There, one item is in many frames.
            print(printable(f"items: {tally(grades) or 'none'}; empty images: {empty}"))
