"""The first look at each box: a grid of samples in and round it, weighted by mask or colour."""

from dataclasses import dataclass, fields

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Ints
from picking_perception.core.detections import Detections
from picking_perception.core.geometry import sight_axes
from picking_perception.picking.color import color_bins, color_codes, histograms, pooled
from picking_perception.picking.sampling import Pattern, Sensor, read_masks

SIDE = 12
INSIDE = SIDE * SIDE
"""The first samples are a grid in the box. The rest are two rings round it."""
_FEWEST_DEPTHS = 4
_LEAST_BACKING = 0.06
"""The share of the samples' weight that must have depth."""
_OFF_MASK = 0.005
"""The least weight of a sample."""
_RINGS = (1.15, 1.4)
"""In half the box's sides."""
_LEAST_ANGLE = 1e-5


def _pattern() -> Pattern:
    steps = (np.arange(SIDE) + 0.5) / SIDE * 2 - 1
    points = [(x, y) for y in steps for x in steps]
    for reach in _RINGS:
        along = np.linspace(-reach, reach, 11)[:-1]
        points += [p for t in along for p in ((t, -reach), (reach, t), (-t, reach), (-reach, -t))]
    return Pattern(np.array(points).T)


PATTERN = _pattern()
_X, _Y = PATTERN.offsets[:, :INSIDE]
CENTRAL = np.clip(1.5 - 0.75 * (_X**2 + _Y**2), 0.2, 1)


@dataclass(frozen=True)
class Survey:
    """A grid of samples over each box. Points are in that box's own `axes`."""

    boxes: Floats
    """With the detector's looseness taken out."""
    axes: Floats
    """(n, 3, 3): rows right, down and along the line of sight through the box's middle."""
    rays: Floats
    """(3, n, s), scaled so that a ray times its depth is the point seen."""
    half_angles: Floats
    """(n, 2): half the box's width and height, per metre of distance."""
    depths: Floats
    codes: Ints
    unseen: Bools
    """Outside the image, or under the image mask."""
    weights: Floats
    """(n, INSIDE): how likely each sample is to be fruit, by mask or colour. 0 with no depth."""

    def __getitem__(self, rows: Bools) -> "Survey":
        chosen = {f.name: getattr(self, f.name)[rows] for f in fields(self) if f.name != "rays"}
        return Survey(**chosen, rays=self.rays[:, rows])

    def distance_quantiles(self, shares: Floats) -> Floats:
        """(n, k) weighted quantiles of the distances in each box."""
        distances = self.rays[2, :, :INSIDE] * self.depths[:, :INSIDE]
        rows = np.arange(len(distances))[:, None]
        order = distances.argsort(axis=1)
        mass = self.weights[rows, order].cumsum(axis=1)
        places = (mass[:, None] >= mass[:, -1:, None] * shares[:, None]).argmax(axis=2)
        return np.asarray(distances[rows, order[rows, places]])


def survey_boxes(sensor: Sensor, detections: Detections) -> tuple[Survey, Bools]:
    """The survey of the boxes whose fruit has depth, and which those are."""
    middles = (detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2
    halves = np.maximum(detections.boxes[:, 2:] - middles, 0.5) / detections.box_looseness
    pixels = middles[:, None] + PATTERN.nodes * halves[:, None]
    rays = sensor.camera.rays(pixels - 0.5)
    axes = sight_axes(rays[:, 4])
    rays = rays @ axes.transpose(0, 2, 1)
    tangents = rays[..., :2] / rays[..., 2:]
    half_angles = (tangents[:, [5, 7], [0, 1]] - tangents[:, [3, 1], [0, 1]]) / 2 / PATTERN.nodes[8]
    spread = PATTERN.spread(np.concatenate([pixels, rays], axis=2))
    samples = sensor.read(spread[:2])
    codes = color_codes(sensor.colors(samples.pixels))
    if detections.masks is None:
        weights = _by_color(codes, samples.outside) * CENTRAL + _OFF_MASK
    else:
        on_mask = read_masks(detections.masks, detections.boxes, spread[:2, :, :INSIDE])
        weights = np.where(on_mask, CENTRAL, np.float32(_OFF_MASK))
    measured = samples.depths[:, :INSIDE] > 0
    weights /= weights.max(axis=1, keepdims=True)
    # Depth on the leaves round a fruit that has none must not pass for the fruit's.
    backed = (weights * measured).sum(axis=1) > _LEAST_BACKING * weights.sum(axis=1)
    weights *= measured
    has_depth = backed & (measured.sum(axis=1) >= _FEWEST_DEPTHS)
    survey = Survey(
        boxes=np.concatenate([middles - halves, middles + halves], axis=1),
        axes=axes,
        rays=spread[2:],
        half_angles=np.maximum(half_angles, _LEAST_ANGLE),
        depths=samples.depths,
        codes=codes,
        unseen=samples.outside | samples.robot,
        weights=weights,
    )
    return survey if has_depth.all() else survey[has_depth], has_depth


def _by_color(codes: Ints, outside: Bools) -> Floats:
    """For a bare box: the fruit's colour is one that is common in the box and rare round it."""
    bins = color_bins(codes)
    inner = bins[:, :INSIDE]
    within, around = histograms(inner), histograms(bins[:, INSIDE:], ~outside[:, INSIDE:])
    return _share(within, around, inner) * _share(pooled(within), pooled(around), inner)


def _share(within: Floats, around: Floats, bins: Ints) -> Floats:
    counts = within.take(bins, mode="wrap")
    return counts / (counts + 4 * around.take(bins, mode="wrap") + 3)
