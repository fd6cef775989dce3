"""Self-training: a model learns from the examples, and then from its own sure labels as well."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from picking_perception.core.detections import Detections
from picking_perception.datasets.labelled import Instance, LabelledImage
from picking_perception.detection.card import SIZE_STEP
from picking_perception.labelling.voting import voted
from picking_perception.sources.images import read_image
from picking_perception.training.learner import Learner
from picking_perception.training.options import TrainingOptions

_ROUNDS = 3
"""The first has the examples alone."""
_SURE, _DOUBTFUL = 0.2, 0.1
"""A box with a score between these is taught neither as fruit nor as background."""
_MOST_PSEUDO_LABELLED = 100
_EXAMPLES_SHARE = 0.25
"""Of what a later round sees. They hold it to the user's way of labelling."""
_FRUIT_PX, _LARGEST_SIZE = 24, 2048


def working_size(examples: Sequence[LabelledImage]) -> int:
    """The usual input size, or a larger one where that would leave the median fruit too small."""
    sides = [
        max(x2 - x1, y2 - y1) / max(image.width, image.height)
        for image in examples
        for x1, y1, x2, y2 in (each.box for each in image.instances if not each.crowd)
    ]
    size = SIZE_STEP * round(_FRUIT_PX / float(np.median(sides)) / SIZE_STEP)
    return min(max(size, TrainingOptions.size), _LARGEST_SIZE)


def self_train(
    learner: Learner,
    examples: Sequence[LabelledImage],
    unlabelled: Sequence[LabelledImage],
    classes: Sequence[str],
    *,
    steps: int,
    seed: int,
) -> None:
    random, lesson = np.random.default_rng(seed), list(examples)
    for number in range(_ROUNDS):
        if number:
            chosen = [unlabelled[n] for n in random.permutation(len(unlabelled))]
            drafts = [
                replace(
                    image, instances=instances_of(found[found.scores > _DOUBTFUL], classes, _SURE)
                )
                for image, found in searched(learner, chosen[:_MOST_PSEUDO_LABELLED], "drafting")
            ]
            repeats = len(drafts) / len(examples) * _EXAMPLES_SHARE / (1 - _EXAMPLES_SHARE)
            lesson = [*examples] * max(round(repeats), 1) + drafts
        title = f"learning, round {number + 1} of {_ROUNDS}"
        learner.learn(lesson, math.ceil(steps / _ROUNDS), int(random.integers(2**31)), title)


def searched(
    learner: Learner, images: Sequence[LabelledImage], title: str
) -> Iterator[tuple[LabelledImage, Detections]]:
    for image in tqdm(images, title, unit=" pictures", mininterval=1):
        yield image, voted(learner.search, read_image(image.path))


def instances_of(
    found: Detections, classes: Sequence[str], sure: float = 0.0
) -> tuple[Instance, ...]:
    """Those that score under `sure` are regions to ignore."""
    rows = zip(found.classes, found.boxes, found.scores.tolist(), strict=True)
    return tuple(
        Instance(classes[kind], tuple(box.tolist()), crowd=score < sure)
        for kind, box, score in rows
    )
