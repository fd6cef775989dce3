"""Keeping copies and tiles of one photo on one side of the split."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from picking_perception.core.errors import InputError
from picking_perception.datasets.labelled import DataSet, LabelledImage
from picking_perception.datasets.likeness import ALIKE, texture_of
from picking_perception.sources.images import read_image

_VAL_SHARE = 0.15
_BLOCK = 512
_COPY_SUFFIX = re.compile(
    r"(_(jpe?g|png)\.rf\.\w+"
    r"|([ _-]+(aug|flip|rot|mirror|bright|dark|blur|noise|crop|tile|copy)\w*)+)$",
    re.IGNORECASE,
)
_TILE_SUFFIX = re.compile(r"(.*?\d.*?)(_\d{1,3}|_\d{1,4}_\d{1,4}|_[rx]\d+_?[cy]\d+)", re.IGNORECASE)
"""A tile's number or place, after the name of a photo that has a number of its own."""
_log = logging.getLogger(__name__)


def with_validation(data: DataSet, seed: int) -> DataSet:
    """The data with a split: its own, checked for leaks, or a new one. Reads every image."""
    images = data.train + data.val
    copies = [*_named_alike(images), *_looking_alike(images)]
    sources = _sources(len(images), [*copies, *_tiles(images)])
    if data.train and data.val:
        trained = dict(zip(sources, data.train, strict=False))
        pairs = zip(sources[len(data.train) :], data.val, strict=True)
        if leaks := [(image.path, trained[s].path) for s, image in pairs if s in trained]:
            _log.warning(
                "%d validation images are near-duplicates of training images, or tiles of the same "
                "photos, so scores will flatter: %s and %s, ...",
                len(leaks),
                *leaks[0],
            )
        return data
    if len(set(sources)) < 2 <= len(set(sources := _sources(len(images), copies))):
        _log.warning("by their names all images are tiles of one photo: if so, scores will flatter")
    sizes = Counter(sources)
    if len(sizes) < 2:
        raise InputError("training needs at least two different photos, one of them to validate on")
    shuffled = np.random.default_rng(seed).permutation(sorted(sizes)).tolist()
    # To hold out the source of most images would leave little to learn from.
    small = [source for source in shuffled if 2 * sizes[source] <= len(images)]
    held = set(small[: max(round(_VAL_SHARE * len(sizes)), 1)])
    train = tuple(i for i, source in zip(images, sources, strict=True) if source not in held)
    val = tuple(i for i, source in zip(images, sources, strict=True) if source in held)
    return replace(data, train=train, val=val)


def _sources(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """For each image, a number that it shares with all that the pairs link it to."""
    parents = list(range(count))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for first, second in pairs:
        parents[root(first)] = root(second)
    return [root(index) for index in range(count)]


def _named_alike(images: Sequence[LabelledImage]) -> Iterator[tuple[int, int]]:
    originals = [_COPY_SUFFIX.sub("", image.path.stem) for image in images]
    copied = {name: i for i, name in enumerate(originals) if name != images[i].path.stem}
    return ((index, copied[name]) for index, name in enumerate(originals) if name in copied)


def _tiles(images: Sequence[LabelledImage]) -> Iterator[tuple[int, int]]:
    first: dict[str, int] = {}
    for index, image in enumerate(images):
        name = _COPY_SUFFIX.sub("", image.path.stem)
        if tile := _TILE_SUFFIX.fullmatch(name):
            yield index, first.setdefault(tile[1], index)


def _looking_alike(images: Sequence[LabelledImage]) -> Iterator[tuple[int, int]]:
    thumbnails = np.stack([texture_of(read_image(image.path)) for image in images])
    plain = thumbnails.reshape(len(images), -1)
    for start in range(0, len(images), _BLOCK):
        block = thumbnails[start : start + _BLOCK]
        for side in (block, block[:, ::-1]):
            for turns in range(4):
                likeness = np.rot90(side, turns, (1, 2)).reshape(len(block), -1) @ plain[start:].T
                yield from ((a, b) for a, b in np.argwhere(likeness > ALIKE) + start)
