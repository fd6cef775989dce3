"""Keeping copies of one photo on one side of the split between training and validation."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.errors import InputError
from picking_perception.datasets.labelled import DataSet, LabelledImage
from picking_perception.sources.images import read_image

_VAL_SHARE = 0.15
_THUMBNAIL = 16
_ALIKE = 0.9
_BLOCK = 512
_COPY_SUFFIX = re.compile(
    r"(_(jpe?g|png)\.rf\.\w+"
    r"|([ _-]+(aug|flip|rot|mirror|bright|dark|blur|noise|crop|tile|copy)\w*)+)$",
    re.IGNORECASE,
)
_log = logging.getLogger(__name__)


def with_validation(data: DataSet, seed: int) -> DataSet:
    """The data with a split: its own, checked for leaks, or a new one. Reads every image."""
    images = data.train + data.val
    sources = _sources(images)
    if data.train and data.val:
        trained = dict(zip(sources, data.train, strict=False))
        pairs = zip(sources[len(data.train) :], data.val, strict=True)
        if leaks := [(image.path, trained[s].path) for s, image in pairs if s in trained]:
            _log.warning(
                "%d validation images are near-duplicates of training images, so scores will "
                "flatter: %s and %s, ...",
                len(leaks),
                *leaks[0],
            )
        return data
    distinct = sorted(set(sources))
    if len(distinct) < 2:
        raise InputError("training needs at least two different photos, one of them to validate on")
    shuffled = np.random.default_rng(seed).permutation(distinct)
    held = set(shuffled[: max(round(_VAL_SHARE * len(distinct)), 1)].tolist())
    train = tuple(i for i, source in zip(images, sources, strict=True) if source not in held)
    val = tuple(i for i, source in zip(images, sources, strict=True) if source in held)
    return replace(data, train=train, val=val)


def _sources(images: Sequence[LabelledImage]) -> list[int]:
    """For each image, a number that it shares with its copies, by name or by looks."""
    parents = list(range(len(images)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for first, second in (*_named_alike(images), *_looking_alike(images)):
        parents[root(first)] = root(second)
    return [root(index) for index in range(len(images))]


def _named_alike(images: Sequence[LabelledImage]) -> Iterator[tuple[int, int]]:
    originals = [_COPY_SUFFIX.sub("", image.path.stem) for image in images]
    copied = {name: i for i, name in enumerate(originals) if name != images[i].path.stem}
    return ((index, copied[name]) for index, name in enumerate(originals) if name in copied)


def _looking_alike(images: Sequence[LabelledImage]) -> Iterator[tuple[int, int]]:
    thumbnails = np.stack([_thumbnail(image) for image in images])
    plain = thumbnails.reshape(len(images), -1)
    for start in range(0, len(images), _BLOCK):
        block = thumbnails[start : start + _BLOCK]
        for side in (block, block[:, ::-1]):
            for turns in range(4):
                likeness = np.rot90(side, turns, (1, 2)).reshape(len(block), -1) @ plain[start:].T
                yield from ((a, b) for a, b in np.argwhere(likeness > _ALIKE) + start)


def _thumbnail(image: LabelledImage) -> Floats:
    """The image's coarse texture, without its brightness, contrast and overall shading."""
    grey = cv2.cvtColor(read_image(image.path), cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (_THUMBNAIL,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    texture = small - cv2.blur(small, (3, 3))
    return np.asarray(texture / (np.linalg.norm(texture) + 1e-3), np.float32)
