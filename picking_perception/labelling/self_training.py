"""Self-training: a model learns from the examples, and then from its own sure labels as well."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from picking_perception.core.arrays import Floats
from picking_perception.core.detections import Detections
from picking_perception.datasets.labelled import Instance, LabelledImage
from picking_perception.detection.card import SIZE_STEP
from picking_perception.labelling.voting import voted
from picking_perception.sources.images import read_image
from picking_perception.training.learner import Learner
from picking_perception.training.options import TrainingOptions

_SURE = (0.2, 0.35)
"""For each round after the first, the score from which a box is taught as fruit. Scores rise from
round to round, and if this did not, each round would take more for fruit than the last."""
_DOUBTFUL = 0.5
"""From this share of that score, a box is taught neither as fruit nor as background."""
_MOST_DRAFTS = 80
_EXAMPLES_SHARE = 0.25
"""Of what a later round sees. They hold it to the user's way of labelling."""
_FRUIT_PX, _LARGEST_SIZE = 24, 2048
_SMALL_PERCENTILE, _SMALL_MARGIN = 10, 0.75


def working_size(examples: Sequence[LabelledImage]) -> int:
    """The usual input size, or a larger one where that would leave the median fruit too small."""
    size = SIZE_STEP * round(_FRUIT_PX / float(np.median(_fruit_sizes(examples))) / SIZE_STEP)
    return min(max(size, TrainingOptions.size), _LARGEST_SIZE)


def sizes_in(image: LabelledImage, boxes: Floats) -> Floats:
    """Each box's longer side, as a share of the image's."""
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).max(axis=1) / max(image.width, image.height))


def _fruit_sizes(examples: Sequence[LabelledImage]) -> Floats:
    return np.concatenate(
        [sizes_in(i, i.boxes[[not each.crowd for each in i.instances]]) for i in examples]
    )


def least_size(examples: Sequence[LabelledImage], found_sizes: Floats) -> float:
    """What is far smaller than the examples' fruit is in another row, which people do not label."""
    sizes = _fruit_sizes(examples)
    least = float(min(_SMALL_MARGIN * np.percentile(sizes, _SMALL_PERCENTILE), sizes.min()))
    if len(found_sizes) and np.median(found_sizes) < least:
        logging.getLogger(__name__).warning(
            "most fruit look smaller than those in the examples, so fruit of any size are "
            "labelled: for better labels, give examples that are framed like the photos"
        )
        return 0.0
    return least


def self_train(
    learner: Learner,
    examples: Sequence[LabelledImage],
    unlabelled: Sequence[LabelledImage],
    classes: Sequence[str],
    *,
    steps: int,
    seed: int,
) -> float:
    """Returns the least size that it has learnt to label, as `sizes_in` gives sizes."""
    random, rounds = np.random.default_rng(seed), 1 + len(_SURE)

    def learn(lesson: Sequence[LabelledImage], number: int) -> None:
        title = f"learning, round {number} of {rounds}"
        learner.learn(lesson, math.ceil(steps / rounds), int(random.integers(2**31)), title)

    learn(examples, 1)
    least = 0.0
    for number, sure in enumerate(_SURE, start=2):
        chosen = [unlabelled[n] for n in random.permutation(len(unlabelled))[:_MOST_DRAFTS]]
        results = list(searched(learner, chosen, "drafting"))
        if number == 2:  # Later rounds have been taught it, so cannot test it.
            sizes = [sizes_in(image, found.boxes[found.scores >= sure]) for image, found in results]
            least = least_size(examples, np.concatenate(sizes))
        drafts = []
        for image, found in results:
            kept = (found.scores >= _DOUBTFUL * sure) & (sizes_in(image, found.boxes) >= least)
            drafts.append(replace(image, instances=instances_of(found[kept], classes, sure)))
        repeats = len(drafts) / len(examples) * _EXAMPLES_SHARE / (1 - _EXAMPLES_SHARE)
        learn([*examples] * max(round(repeats), 1) + drafts, number)
    return least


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
