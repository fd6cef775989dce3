"""What a class's name says about picking it, until the user says otherwise in model.yaml."""

import re
from collections.abc import Sequence

from picking_perception.crop import FruitClass

_UNRIPE = r"unripe|immature|\b(green|raw|young|half|semi|turning|breaker|not ripe)\b|未熟|未成熟|青"
_DEFECTIVE = r"\b(bad|rot|rotten|scab|overripe)\b|defect|damage|mou?ld|disease|bruis|腐|霉|损|坏"
_OCCLUDED = r"\b(occlu|hidden)|遮挡"
_COCO_FRUIT = ("apple", "orange", "banana")


def guessed_classes(names: Sequence[str]) -> tuple[FruitClass, ...]:
    """In doubt a class is not picked. A lone class is the crop itself, whatever its name."""
    if len(names) == 1:
        return (FruitClass(names[0]),)
    if {"person", "toothbrush"} <= set(names):
        # A COCO model: people and sports balls are reported, and never offered to an arm.
        return tuple(FruitClass(name, ripe=name in _COCO_FRUIT) for name in names)
    return tuple(map(_guessed, names))


def _guessed(name: str) -> FruitClass:
    words = re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    unripe, occluded, defective = (
        bool(re.search(p, words)) for p in (_UNRIPE, _OCCLUDED, _DEFECTIVE)
    )
    return FruitClass(name, ripe=not unripe, occluded=occluded, defective=defective)
