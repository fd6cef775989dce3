"""What a class's name says about picking it, until the user says otherwise in model.yaml."""

import re
from collections.abc import Sequence

from picking_perception.crop import FruitClass

_WANTED = (
    r"\b(ripe|ripened|mature|red|good|sound|healthy|fresh|pickable)\b|成熟|红|果"
    r"|\b(fruit|apple|pear|tomato(e)?|orange|banana|lemon|grape|peach(e)?|plum|mango(e)?)s?\b"
)
_UNWANTED = (
    r"(un|under|over)ripe|immature|未|半|青|叶|花|枝|树"
    r"|\b(un|non|not|under|over|half|semi|green|raw|young|turning|breaker)\b"
    r"|\b(lea(f|ves)|flower|blossom|bud|branch|stem|stalk|calyx|trunk|tree|fallen|bin|crate)"
)
_DEFECTIVE = r"\b(bad|rot|scab)\b|rotten|spoil|defect|damage|mou?ld|disease|bruis|腐|霉|损|坏|烂"
_OCCLUDED = r"\b(occlu|hidden)|遮挡"


def guessed_classes(names: Sequence[str]) -> tuple[FruitClass, ...]:
    """A lone class is the crop itself. Of several, only those named as sound fruit are picked."""
    return (FruitClass(names[0]),) if len(names) == 1 else tuple(map(_guessed, names))


def _guessed(name: str) -> FruitClass:
    words = re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    wanted, unwanted, occluded, defective = (
        bool(re.search(pattern, words)) for pattern in (_WANTED, _UNWANTED, _OCCLUDED, _DEFECTIVE)
    )
    # A class that has another reason not to be picked is not called unripe for want of a word.
    ripe = not unwanted and (wanted or occluded or defective)
    return FruitClass(name, ripe=ripe, occluded=occluded, defective=defective)
