"""From boxes, depth and colour to each fruit's centre, size and covariance."""

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections
from picking_perception.core.geometry import TINY, outer
from picking_perception.core.scene import Material
from picking_perception.picking.color import hue_table
from picking_perception.picking.locate.clusters import locate_clusters
from picking_perception.picking.locate.ellipsoid import fit_ellipsoids
from picking_perception.picking.locate.outline import trace_outlines
from picking_perception.picking.locate.spheres import guess_spheres
from picking_perception.picking.locate.survey import INSIDE, Survey, survey_boxes
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.sightings import SIGHTING

_ENOUGH_ON_FRUIT = 0.6
"""The share of its skin that the scene map must call fruit, for its score to count in full."""
_BATCH = 64
"""Fruit that are fitted together. More would spill out of the processor's cache."""


def locate(
    sensor: Sensor, detections: Detections, crop: Crop, up: Floats, ripe_hue: tuple[float, ...] = ()
) -> Array:
    """A SIGHTING for each detection, in the camera's frame. With no depth, its centre is NaN."""
    sightings = np.full(len(detections), np.nan, SIGHTING)
    ripe = hue_table(*ripe_hue) if ripe_hue else None
    is_cluster = np.array([crop.shape == "cluster" or kind.group for kind in crop.classes])
    clusters = is_cluster[detections.classes]
    # Neighbours share a batch, so that each can tell the other's surface from its own.
    order = detections.boxes[:, 0].argsort(kind="stable")
    batches = [*_batches(order[~clusters[order]]), *_batches(order[clusters[order]])]
    # A fit that fails goes on through the same sums, and is struck out at the end.
    with np.errstate(all="ignore"):
        for batch in batches:
            boxes = detections[batch]
            survey, has_depth = survey_boxes(sensor, boxes)
            if not len(rows := batch[has_depth]):
                continue
            if len(rows) < len(batch):
                boxes = boxes[has_depth]
            if clusters[rows[0]]:
                sightings[rows], skin = locate_clusters(survey, up)
                sightings["ripe_share"][rows] = _ripe_share(ripe, survey.codes[:, :INSIDE], skin)
            else:
                sightings[rows] = _locate_singles(sensor, boxes, survey, crop, up, ripe)
    sightings["belief"] = 1 if detections.given else sightings["belief"] * detections.scores
    numbers = sightings.view(float).reshape(len(sightings), SIGHTING.itemsize // 8)
    numbers[~np.isfinite(numbers).all(axis=1)] = np.nan
    return sightings


def _batches(rows: Ints) -> list[Ints]:
    count = -(-len(rows) // _BATCH)
    return [rows[len(rows) * i // count : len(rows) * (i + 1) // count] for i in range(count)]


def _ripe_share(ripe: Bools | None, codes: Ints, weights: Floats) -> Floats | float:
    return 1.0 if ripe is None else _share(ripe.take(codes), weights)


def _share(chosen: Bools, weights: Floats) -> Floats:
    return np.asarray((chosen * weights).sum(axis=1) / (weights.sum(axis=1) + TINY))


def _locate_singles(
    sensor: Sensor,
    detections: Detections,
    survey: Survey,
    crop: Crop,
    up: Floats,
    ripe: Bools | None,
) -> Array:
    """Round fruit; of a pear, the round lower body, by which it is gripped."""
    guess = guess_spheres(survey, crop, has_masks=detections.masks is not None)
    outline = trace_outlines(sensor, detections, survey, guess)
    fit = fit_ellipsoids(outline, crop, up)
    axes = outline.axes * outline.units[:, None, None]
    sightings = np.zeros(len(detections), SIGHTING)
    sightings["center"] = guess.centers + (fit.centers[:, None] @ axes)[:, 0]
    sightings["covariance"] = axes.transpose(0, 2, 1) @ fit.covariances @ axes + outer(
        guess.ambiguity
    )
    sightings["diameter"] = fit.diameters * outline.units
    sightings["visible"], sightings["flat"] = fit.visible, fit.flat
    sightings["belief"] = 1
    # The map was taught on apples, and may call another crop anything.
    if detections.scene and crop.is_apple:
        on_fruit = _share(outline.materials == Material.FRUIT, fit.skin)
        sightings["belief"] = np.minimum(on_fruit / _ENOUGH_ON_FRUIT, 1)
    sightings["ripe_share"] = _ripe_share(ripe, outline.codes, fit.skin)
    return sightings
