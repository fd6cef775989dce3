"""One labelling job, from pictures and a few examples to a data set."""

from collections.abc import Sequence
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
from picking_perception.datasets.trained_on import digest
from picking_perception.detection.meanings import crop_named
from picking_perception.labelling.gather import gather, source_settings
from picking_perception.labelling.options import LabellingOptions
from picking_perception.labelling.output import Proposal, write_data_set
from picking_perception.labelling.self_training import (
    instances_of,
    outlined,
    searched,
    self_train,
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


def label(options: LabellingOptions, settings: SourceSettings) -> Labelled:
    """The folder `options.out` appears whole, or not at all."""
    out, settings = options.out.resolve(), source_settings(settings)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{options.out} already holds files: choose a new folder for --out")
    data = load_data_set(options.examples)
    classes, size = data.classes, working_size(data.train + data.val)
    learner = Learner(options.start_from, classes, size)
    with whole_file(out) as folder:
        gathered = gather(options.photos, settings, folder)
        examples = {digest(i.path): outlined(i, learner) for i in data.train + data.val}
        proposals, unlabelled = [], []
        for image in gathered.images:
            # An example that is among the photos keeps the labels that it was given.
            if example := examples.get(digest(image.path)):
                scores = [1.0] * len(example.instances)
                proposals.append(Proposal(_name(image, folder), example, scores, 0.0))
            else:
                unlabelled.append(image)
        if not unlabelled:
            raise InputError(f"{options.photos} holds only the examples: give other photos too")
        self_train(
            learner,
            [*examples.values()],
            unlabelled,
            classes,
            steps=options.steps,
            seed=options.seed,
        )

        results: dict[Path, Detections] = {}
        for image, candidates in searched(learner, unlabelled, "labelling"):
            found = results[image.path] = candidates[candidates.scores >= options.min_score]
            drawn = replace(
                image, instances=instances_of(found, classes), tags={ORIGIN_TAG: MODEL_LABELLED}
            )
            doubt = uncertainty(candidates.scores, options.min_score)
            proposals.append(Proposal(_name(image, folder), drawn, found.scores.tolist(), doubt))
        proposals.sort(key=lambda each: (-each.uncertainty, not each.image.is_model_labelled))

        credit = listed([MODEL_LABELLED, data.about.credit and f"examples: {data.about.credit}"])
        about = replace(data.about, credit=credit, shape=options.shape or data.about.shape)
        if frames := {n: results[p] for n, p in gathered.depth_frames.items() if p in results}:
            crop = crop_named(classes)
            crop = replace(crop, shape=about.shape or crop.shape)
            widths = measured_range(options.photos, settings, frames, crop)
            about = replace(about, diameter_range=widths or about.diameter_range)
        write_data_set(proposals, classes, about, gathered.duplicates, folder)
    return Labelled(proposals, len(gathered.duplicates), about, size)


def uncertainty(scores: Floats, threshold: float) -> float:
    """About how many mistakes an image has: a box at the threshold is as often wrong as right."""
    nearness = np.maximum(1 - np.abs(scores - threshold) / _DOUBT_WIDTH, 0)
    return round(float(nearness.sum()) / 2, 2)


def _name(image: LabelledImage, folder: Path) -> str:
    return image.path.relative_to(folder).as_posix()
