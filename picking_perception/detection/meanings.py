"""What a class's name says about picking it. A guess may refuse a fruit, but never offers one."""

import re
from collections.abc import Sequence
from dataclasses import replace

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.errors import SettingsError, nearest_name

_CROPS = "fruit|apple|pear|tomato(e)?|banana|lemon|grape|peach(e)?|plum|mango(e)?"
_SOUND = "(fully )?(ripe|ripened|mature)|good|sound|healthy|intact|pickable|成熟|完好"
_PLAIN = rf"\b({_SOUND}|quality|({_CROPS})s?)\b"
"""A name that has no other words says plainly that the class is the sound crop."""
_WANTED = (
    r"\b(ripe|ripened|mature|red|good|sound|healthy|fresh|intact|normal|pickable)\b"
    r"|成熟|完好|正常|健康|[红紅]|果"
    rf"|\b({_CROPS}|orange)s?\b"
)
_UNWANTED = (
    r"(un|under|over)ripe|immature|未|半|青|[叶葉]|花|枝|[树樹]"
    r"|\b(un|non|not|under|over|half|semi|green|raw|young|turning|breaker)\b"
    r"|\b(lea(f|ves)|flower|blossom|bud|branch|stem|stalk|calyx|trunk|tree|fallen|bin|crate)"
    r"|\b(ground|dropped|windfall)"
)
_DEFECTIVE = (
    r"\b(bad|rot(s|ting|ted)?|scab|unsound|unhealthy|abnormal)\b|rotten|spoil|decay|defect|damage"
    r"|mou?ld|mildew|disease|bruis|blemish|crack|[腐霉黴损損坏壞烂爛伤傷病]|缺陷|不(正常|健康)"
)
_OCCLUDED = r"\b(occlu|hidden)|遮[挡擋]"
_DENIAL = r"\b(un ?|no |non ?|not |without )|[无無未]"
_ROSA = r"([12n])g([01])cs(yes|not)"
"""The Rosa roxburghii paper's names: how many fruit touch, whether ripe, whether hidden."""


def crop_named(names: Sequence[str]) -> Crop:
    """All that is known of a crop from its classes' names. The only size known is an apple's."""
    classes = [_rosa_class(name) or _guessed(name, alone=len(names) == 1) for name in names]
    pattern = rf"\b({_CROPS}|orange)s?\b"
    named = [
        {found[1] for found in re.finditer(pattern, _words(name))} - {"fruit"} for name in names
    ]
    every = set().union(*named)
    if len(every) > 1:  # A general model, such as one trained on COCO.
        classes = [
            replace(c, pick=c.pick and own == {"apple"})
            for c, own in zip(classes, named, strict=True)
        ]
    return Crop(tuple(classes), size_is_stated="apple" in every)


def stated(crop: Crop, pick: Sequence[str], diameter_range: Sequence[float]) -> Crop:
    """The crop with what the user has said of it. Either may be empty."""
    for name in pick:
        if name not in crop.labels:
            nearest = nearest_name(name, crop.labels)
            raise SettingsError(f"pick: there is no class '{name}': did you mean '{nearest}'?")
        if (kind := crop.classes[crop.labels.index(name)]).defective or kind.group:
            raise SettingsError(
                f"pick: '{name}' is marked defective or group, so is never offered: "
                "change that in model.yaml"
            )
    if pick:
        others = [name for name in pick if "apple" not in _words(name)]
        is_apple = crop.diameter_range == Crop.diameter_range and crop.is_apple
        classes = tuple(
            replace(c, pick=True, ripe=True, occluded=False)
            if c.name in pick
            else replace(c, pick=False)
            for c in crop.classes
        )
        # An apple's size does not pass to the oranges of a model that knows both.
        is_known = crop.size_is_stated and not (is_apple and others)
        crop = replace(crop, classes=classes, size_is_stated=is_known)
    if diameter_range:
        smallest, largest = diameter_range
        crop = replace(crop, diameter_range=(smallest, largest), size_is_stated=True)
    return crop


def _words(name: str) -> str:
    words = re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    # "undamaged" and "no defects" name sound fruit.
    return re.sub(rf"({_DENIAL})({_DEFECTIVE}|{_OCCLUDED})+[a-z]*", " sound ", words)


def _rosa_class(name: str) -> FruitClass | None:
    if not (parts := re.fullmatch(_ROSA, name.lower())):
        return None
    fruit, ripe, hidden = parts.groups()
    return FruitClass(name, ripe=ripe == "1", occluded=hidden == "yes", group=fruit != "1")


def _guessed(name: str, *, alone: bool) -> FruitClass:
    words = _words(name)
    wanted, unwanted, occluded, defective = (
        bool(re.search(pattern, words)) for pattern in (_WANTED, _UNWANTED, _OCCLUDED, _DEFECTIVE)
    )
    # A class that has another reason not to be picked is not called unripe for want of a word.
    ripe = not unwanted and (alone or wanted or occluded or defective)
    is_plain = not re.sub(_PLAIN, "", words).strip() or (alone and len(words.split()) == 1)
    pick = is_plain and ripe and not (occluded or defective)
    return FruitClass(name, ripe=ripe, occluded=occluded, defective=defective, pick=pick)
