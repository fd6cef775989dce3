"""One labelling job, from pictures and a few examples to a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.files import whole_file
from picking_perception.datasets.about import About, listed
from picking_perception.datasets.labelled import MODEL_LABELLED, ORIGIN_TAG, LabelledImage
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.masks import detected_polygons
from picking_perception.datasets.trained_on import digest
from picking_perception.detection.meanings import crop_named
from picking_perception.labelling.gather import gather, source_settings
from picking_perception.labelling.options import LabellingOptions
from picking_perception.labelling.outlines import chosen_teacher, with_masks
from picking_perception.labelling.output import Proposal, write_data_set
from picking_perception.labelling.self_training import (
    instances_of,
    searched,
    self_train,
    sizes_in,
    working_size,
)
from picking_perception.labelling.sizes import measured_range
from picking_perception.sources.settings import SourceSettings
from picking_perception.training.learner import Learner

_DOUBT_WIDTH = 0.25
"""A score that is this far from the threshold leaves no doubt."""


@dataclass(frozen=True)
class Labelled:
    proposals: Sequence[Proposal]
    """The least sure first."""
    duplicates: int
    about: About
    size: int
    """The input size that suits the fruit."""
    in_an_example: float
    """The mean number of objects."""


def label(options: LabellingOptions, settings: SourceSettings) -> Labelled:
    """The folder `options.out` appears whole, or not at all."""
    out, settings = options.out.resolve(), source_settings(settings)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{options.out} already holds files: choose a new folder for --out")
    if out == Path.cwd() or out.is_mount():
        raise InputError(f"{options.out} cannot be replaced: give --out a new folder within it")
    data = load_data_set(options.examples)
    classes, examples = data.classes, data.train + data.val
    size = working_size(examples)
    learner = Learner(options.start_from, classes, size)
    known = {digest(example.path): example for example in examples}
    with whole_file(out) as folder:
        gathered = gather(options.photos, settings, folder, known)
        given = _examples_among(gathered.images, known)
        if not (unlabelled := [image for image in gathered.images if image.path not in given]):
            raise InputError(f"{options.photos} holds only the examples: give other photos too")
        teacher_name, teacher = chosen_teacher(sam=options.sam)
        least = self_train(
            learner, examples, unlabelled, classes, steps=options.steps, seed=options.seed
        )

        found = {path: _as_found(image, classes) for path, image in given.items()}
        doubts = dict.fromkeys(given, 0.0)
        for image, candidates in searched(learner, unlabelled, "labelling"):
            candidates = candidates[sizes_in(image, candidates.boxes) >= least]
            found[image.path] = candidates[candidates.scores >= options.min_score]
            doubts[image.path] = uncertainty(candidates.scores, options.min_score)
        found = with_masks(found, teacher)
        drawn = [_drawn(image, found[image.path], classes) for image in unlabelled]
        proposals = [
            _proposal(image, found[image.path], doubts[image.path], folder)
            for image in sorted([*drawn, *given.values()], key=lambda each: -doubts[each.path])
        ]

        origin = f"{MODEL_LABELLED}, with outlines by {teacher_name}"
        credit = listed([origin, data.about.credit and f"examples: {data.about.credit}"])
        about = replace(data.about, credit=credit, shape=options.shape or data.about.shape)
        if frames := {index: found[path] for index, path in gathered.depth_frames.items()}:
            crop = replace(crop_named(classes), shape=about.shape or "sphere")
            widths = measured_range(options.photos, settings, frames, crop)
            about = replace(about, diameter_range=widths or about.diameter_range)
        write_data_set(proposals, classes, about, gathered.duplicates, folder)
    usual = sum(len(example.instances) for example in examples) / len(examples)
    return Labelled(proposals, len(gathered.duplicates), about, size, usual)


def uncertainty(scores: Floats, threshold: float) -> float:
    """About how many mistakes an image has: a box at the threshold is as often wrong as right."""
    nearness = np.maximum(1 - np.abs(scores - threshold) / _DOUBT_WIDTH, 0)
    return round(float(nearness.sum()) / 2, 2)


def _examples_among(
    images: Sequence[LabelledImage], known: Mapping[str, LabelledImage]
) -> dict[Path, LabelledImage]:
    """An example that is among the photos keeps the labels that it was given."""
    pairs = ((image.path, known.get(digest(image.path))) for image in images)
    return {path: replace(example, path=path) for path, example in pairs if example}


def _as_found(image: LabelledImage, classes: Sequence[str]) -> Detections:
    indices = np.array([classes.index(each.label) for each in image.instances], np.int64)
    return Detections(image.boxes, np.ones(len(indices)), indices)


def _drawn(image: LabelledImage, found: Detections, classes: Sequence[str]) -> LabelledImage:
    return replace(image, instances=instances_of(found, classes), tags={ORIGIN_TAG: MODEL_LABELLED})


def _proposal(image: LabelledImage, found: Detections, doubt: float, folder: Path) -> Proposal:
    assert found.masks is not None
    instances = tuple(
        replace(each, outline=each.outline or detected_polygons(mask, box))
        for each, mask, box in zip(image.instances, found.masks, found.boxes, strict=True)
    )
    name = image.path.relative_to(folder).as_posix()
    return Proposal(name, replace(image, instances=instances), found.scores.tolist(), doubt)
