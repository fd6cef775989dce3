"""Test-time augmentation: a picture is searched mirrored and at several scales, and those vote."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from picking_perception.core.arrays import Image
from picking_perception.core.detections import SAME_FRUIT_IOU, Detections, box_iou
from picking_perception.detection.decode import suppress_overlaps

Search = Callable[[Image, float], Detections]
"""From a picture, and a multiple of the usual scale, to boxes."""
_VIEWS = ((1.0, False), (1.25, True), (0.8, True), (1.0, True), (1.5, False))
"""Each one's scale, and whether it is mirrored."""


def voted(search: Search, image: Image) -> Detections:
    def in_view(scale: float, is_mirrored: bool) -> Detections:
        if not is_mirrored:
            return search(image, scale)
        found = search(np.ascontiguousarray(image[:, ::-1]), scale)
        boxes = found.boxes.copy()
        boxes[:, [0, 2]] = image.shape[1] - boxes[:, [2, 0]]
        return replace(found, boxes=boxes)

    return fused([in_view(*view) for view in _VIEWS])


def fused(views: Sequence[Detections]) -> Detections:
    """Weighted box fusion. A fruit's score is its mean over all views, with 0 for each miss."""
    every = Detections.of_all(views)
    if not len(every):
        return every
    leaders = suppress_overlaps(every.boxes, every.scores, SAME_FRUIT_IOU)
    overlaps = box_iou(every.boxes[leaders], every.boxes)
    offers = every.scores * ((overlaps > SAME_FRUIT_IOU) & (overlaps == overlaps.max(axis=0)))
    # Each view has one vote for each fruit.
    votes, rows, start = np.zeros_like(offers), np.arange(len(leaders)), 0
    for view in filter(len, views):
        best = start + offers[:, start : start + len(view)].argmax(axis=1)
        votes[rows, best] = offers[rows, best]
        start += len(view)
    votes = votes[votes.any(axis=1)]
    totals = votes.sum(axis=1)
    return Detections(
        boxes=votes @ every.boxes / totals[:, None],
        scores=totals / len(views),
        classes=(votes @ np.eye(every.classes.max() + 1)[every.classes]).argmax(axis=1),
    )[np.argsort(-totals, kind="stable")]
