"""Which classes a set of labels has, and what its ignored regions stand for."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from picking_perception.datasets.labelled import IGNORED, Instance, LabelledImage

_log = logging.getLogger(__name__)


def class_spellings(images: Sequence[LabelledImage], declared: Sequence[str]) -> dict[str, str]:
    """Each class's name by its folded form, in order. "Apple" and "apple" are one class."""
    singles = (each for image in images for each in image.instances if not each.crowd)
    counts = Counter(each.label for each in singles if each.label != IGNORED)
    usual: dict[str, str] = {}
    for name, _ in counts.most_common():
        if (other := usual.setdefault(name.casefold(), name)) != name:
            _log.warning("the class %r is taken to be %r", name, other)
    order = [name.casefold() for name in (*declared, *sorted(counts)) if name in counts]
    return {folded: usual[folded] for folded in order}


def in_classes(image: LabelledImage, spellings: Mapping[str, str]) -> LabelledImage:
    instances = (named for each in image.instances for named in _named(each, spellings))
    return replace(image, instances=tuple(instances))


def _named(instance: Instance, spellings: Mapping[str, str]) -> Iterator[Instance]:
    """A region of no one class is ignored in every class."""
    own = spellings.get(instance.label.casefold())
    if own is None or instance.crowd:
        # Masks are scored only where all labels have an outline.
        x1, y1, x2, y2 = instance.box
        outline = instance.outline or [[x1, y1, x2, y1, x2, y2, x1, y2]]
        instance = replace(instance, outline=outline, crowd=True)
    for name in [own] if own else spellings.values():
        yield instance if name == instance.label else replace(instance, label=name)
