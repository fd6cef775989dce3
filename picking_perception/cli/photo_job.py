"""What `detect`, `count` and `grade` share: their options, and the walk through the photos."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.errors import InputError
from picking_perception.core.files import is_own_result, refuse_overwriting

if TYPE_CHECKING:
    from picking_perception.core.detections import Detections
    from picking_perception.sources.photos import Picture


def add_photo_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", type=Path, nargs="+", metavar="PATH", help="Photos, videos or folders of them.")
    add("--annotate", type=Path, metavar="DIR", help="Write copies with the boxes drawn in.")
    add("--min-score", type=float, metavar="S", help="Default: the model's own threshold.")
    add_settings_options(parser)


class PhotoJob:
    """Files that are opened on `stack` get their names only if the job runs to its end."""

    def __init__(
        self, args: Namespace, output: Path | None, scenes: Path | None, stack: ExitStack
    ) -> None:
        from picking_perception.detection.detector import Detector
        from picking_perception.reporting.photos import AnnotatedCopies, ScenePictures
        from picking_perception.sources.photos import find_media, pictures
        from picking_perception.sources.read_ahead import read_ahead

        settings = settings_from(args)
        if args.min_score == 0:  # As a setting, 0 stands for the model's threshold.
            settings = settings.updated({"min_score": 1e-6})
        self.stack, self.media = stack, find_media(args.paths)
        self.damaged: list[str] = []
        coming = stack.enter_context(read_ahead(pictures(self.media)))
        first = next(coming)
        self._pictures = chain(iter([first]), coming)
        size = None if isinstance(first, InputError) else first.image.shape[1::-1]
        self.scenes = ScenePictures(scenes, self.media) if scenes else None
        self._detector = stack.enter_context(
            Detector(settings, first_frame=size, with_scene=bool(scenes))
        )
        self.model = self._detector.model
        self.wanted_labels = settings.classes or self.model.crop.labels
        self.copies = AnnotatedCopies(args.annotate, stack) if args.annotate else None
        writers = [writer for writer in (self.copies, self.scenes) if writer]
        if scenes and args.annotate and scenes.resolve() == args.annotate.resolve():
            raise InputError(f"{scenes} is named for --scene and --annotate: give each its own")
        written = [writer.path_for(medium) for writer in writers for medium in self.media]
        refuse_overwriting(
            [output, *written],
            [args.config, *self.model.files, *(medium.path for medium in self.media)],
        )
        for path in written:
            if path.exists() and not is_own_result(path):
                raise InputError(
                    f"{path} exists and is no result of an earlier run, so it is never "
                    "overwritten: choose another folder, or delete it"
                )
        for warning in self._detector.warnings:
            logging.warning(warning)

    def __iter__(self) -> Iterator[tuple[int, "Picture", "Detections"]]:
        """Each image's number, the image, and what is found in it."""
        any_read = False
        for number, picture in enumerate(self._pictures):
            if isinstance(picture, InputError):
                self.damaged.append(str(picture))
            else:
                any_read = True
                yield number, picture, self._detector.detect(picture.image)
        if not any_read:
            raise InputError("; ".join(self.damaged))

    def items(self) -> Iterator[tuple["Picture", "Detections"]]:
        """Each image, with one box for each item in it."""
        from picking_perception.detection.grading import graded

        return ((picture, graded(found, self.model.crop)) for _, picture, found in self)


@contextmanager
def photo_job(
    args: Namespace, output: Path | None, scenes: Path | None = None
) -> Iterator[PhotoJob]:
    """Damaged files are named at the end, once all results are safe."""
    with ExitStack() as stack:
        job = PhotoJob(args, output, scenes, stack)
        yield job
    if job.damaged:
        raise InputError("; ".join([*job.damaged, "all else was done"]))
