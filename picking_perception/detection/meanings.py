"""What a class's name says about picking it, until the user says otherwise in model.yaml."""

import re
from collections.abc import Sequence

from picking_perception.core.crop import FruitClass

_WANTED = (
    r"\b(ripe|ripened|mature|red|good|sound|healthy|fresh|intact|normal|pickable)\b"
    r"|成熟|完好|正常|健康|[红紅]|果"
    r"|\b(fruit|apple|pear|tomato(e)?|orange|banana|lemon|grape|peach(e)?|plum|mango(e)?)s?\b"
)
_UNWANTED = (
    r"(un|under|over)ripe|immature|未|半|青|[叶葉]|花|枝|[树樹]"
    r"|\b(un|non|not|under|over|half|semi|green|raw|young|turning|breaker)\b"
    r"|\b(lea(f|ves)|flower|blossom|bud|branch|stem|stalk|calyx|trunk|tree|fallen|bin|crate)"
)
_DEFECTIVE = (
    r"\b(bad|rot(s|ting|ted)?|scab|unsound|unhealthy|abnormal)\b|rotten|spoil|decay|defect|damage"
    r"|mou?ld|mildew|disease|bruis|blemish|crack|[腐霉黴损損坏壞烂爛伤傷病]|缺陷|不(正常|健康)"
)
_OCCLUDED = r"\b(occlu|hidden)|遮[挡擋]"
_DENIAL = r"\b(un ?|no |non ?|not |without )|[无無未]"
_ROSA = r"([12n])g([01])cs(yes|not)"
"""The Rosa roxburghii paper's names: how many fruit touch, whether ripe, whether hidden."""


def guessed_classes(names: Sequence[str]) -> tuple[FruitClass, ...]:
    """A lone class is the crop itself. Of several, only those named as sound fruit are picked."""
    return tuple(_rosa_class(name) or _guessed(name, alone=len(names) == 1) for name in names)


def _rosa_class(name: str) -> FruitClass | None:
    if not (parts := re.fullmatch(_ROSA, name.lower())):
        return None
    fruit, ripe, hidden = parts.groups()
    return FruitClass(name, ripe=ripe == "1", occluded=hidden == "yes", group=fruit != "1")


def _guessed(name: str, *, alone: bool) -> FruitClass:
    words = re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    # "undamaged" and "no defects" name sound fruit.
    words = re.sub(rf"({_DENIAL})({_DEFECTIVE}|{_OCCLUDED})+", " sound ", words)
    wanted, unwanted, occluded, defective = (
        bool(re.search(pattern, words)) for pattern in (_WANTED, _UNWANTED, _OCCLUDED, _DEFECTIVE)
    )
    # A class that has another reason not to be picked is not called unripe for want of a word.
    ripe = alone or (not unwanted and (wanted or occluded or defective))
    return FruitClass(name, ripe=ripe, occluded=occluded, defective=defective)
