"""One box for each item, with the item's worst class."""

from dataclasses import replace
from enum import Enum

import numpy as np

from picking_perception.core.crop import Crop
from picking_perception.core.detections import (
    SAME_FRUIT_IOU,
    Detections,
    box_areas,
    box_offsets,
    overlapping_pairs,
)

_SPOT_SHARE = 0.5
"""A defect is a spot on an item if this much of it lies on the item, and it covers no more."""


class Condition(str, Enum):
    DEFECTIVE = "defective"
    UNRIPE = "unripe"
    SOUND = "sound"
    RIPE = "ripe"
    UNGRADED = "ungraded"


def conditions(crop: Crop) -> list[Condition]:
    """What each class says of an item. A model that knows no defect cannot call one sound."""
    best = Condition.UNGRADED if all(kind.ripe for kind in crop.classes) else Condition.RIPE
    best = Condition.SOUND if crop.defective.any() else best
    return [
        Condition.DEFECTIVE if kind.defective else best if kind.ripe else Condition.UNRIPE
        for kind in crop.classes
    ]


def graded(found: Detections, crop: Crop) -> Detections:
    """The items, best score first. A defect that lies on no item is an item itself."""
    if len(crop.classes) == 1:
        return found
    items = one_class_each(found, crop)
    defective = crop.defective[items.classes]
    if not defective.any():
        return items
    boxes, classes, kept = items.boxes, items.classes.copy(), np.ones(len(items), bool)
    spots, hosts, shared = overlapping_pairs(boxes)
    areas = box_areas(boxes)
    on = defective[spots] & (shared > _SPOT_SHARE * areas[spots])
    on &= areas[spots] <= _SPOT_SHARE * areas[hosts]
    spots, hosts = spots[on], hosts[on]
    offsets = box_offsets(boxes[spots], boxes[hosts])
    nearest = np.full(len(items), np.inf)
    np.minimum.at(nearest, spots, offsets)
    # Where two items overlap, the spot may be on either, so both are spoilt.
    on = offsets <= np.maximum(nearest[spots], 1)
    kept[spots] = False
    for spot, host in sorted(zip(spots[on], hosts[on], strict=True)):
        if not defective[host]:
            classes[host], defective[host] = items.classes[spot], True
    return replace(items, classes=classes)[kept]


def one_class_each(found: Detections, crop: Crop, *, least_odds: float = 0.0) -> Detections:
    """Of boxes that give one item different classes, the best stays, and a defect's class wins.

    The defect needs `least_odds` times the best's score. Otherwise the likeliest class stands:
    degrees of ripeness are always confused with their neighbours.
    """
    found = found[np.argsort(-found.scores, kind="stable")]
    defective = crop.defective[found.classes]
    first, second, _ = overlapping_pairs(found.boxes, least_iou=SAME_FRUIT_IOU)
    rivals = (first < second) & (found.classes[first] != found.classes[second])
    classes, kept = found.classes.copy(), np.ones(len(found), bool)
    for best, rival in sorted(zip(first[rivals], second[rivals], strict=True)):
        if kept[best]:
            kept[rival] = False
            is_likely = found.scores[rival] >= least_odds * found.scores[best]
            if is_likely and defective[rival] and not defective[best]:
                classes[best], defective[best] = classes[rival], True
    return replace(found, classes=classes)[kept]
