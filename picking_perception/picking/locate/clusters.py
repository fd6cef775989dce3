"""Bunches and groups, each taken as a hanging column that is as deep as it is wide."""

import numpy as np

from picking_perception.core.arrays import Array, Floats
from picking_perception.core.geometry import TINY, dot, lengths, outer
from picking_perception.picking.locate.survey import CENTRAL, INSIDE, SIDE, Survey
from picking_perception.picking.sightings import SIGHTING

_STALK = 0.02
"""How far above a cluster's top its stalk is cut."""
_QUARTILES = np.array([0.25, 0.5, 0.75], np.float32)
_APART = 1.2
"""In radii: what lies this far before or behind a cluster's front is no part of it."""
_TOP_WIDTH = 0.7
"""Of a cluster's width. Seen from above or below, the rim of its top stands out of its outline."""
_LEAST_LEVEL = 0.2
_SOLID = 0.25
"""Of the greatest weight in a box. Samples with more make up the outline."""
_MEDIAN_LEAD = 0.87
"""In radii: how far a cylinder's median depth lies in front of its axis, cos 30 degrees."""
_ABOVE = 0.13
"""Half the height of the strip over a cluster that must be in view, in half its length."""

# Standard deviations, as shares of the cluster's half size. Set on bunches made of balls.
_SIDEWAYS_SIGMA, _DEPTH_SIGMA, _STEEP_SIGMA = 0.08, 0.2, 0.15
_HIDDEN_SIGMA, _CUT_OFF_SIGMA = 0.5, 2.0
"""What is added if all of it is hidden, or all of its surroundings are outside the image."""


def locate_clusters(survey: Survey, up: Floats) -> tuple[Array, Floats]:
    """A SIGHTING for each box, and how much each of its samples counts as the cluster's skin."""
    near, front, far = survey.distance_quantiles(_QUARTILES).T
    local_up = survey.axes @ up
    level, steep = np.maximum(lengths(local_up[:, :2]), _LEAST_LEVEL), np.abs(local_up[:, 2])
    turn = np.arctan2(local_up[:, 1], local_up[:, 0])
    upward = np.column_stack([np.cos(turn), np.sin(turn)])
    sideward = upward[:, ::-1] * (-1, 1)
    # Places in the image are angles from the line of sight, until the distance is known.
    tangents = (survey.rays[:2] / survey.rays[2]).transpose(1, 2, 0)
    heights, offsets = dot(tangents, upward[:, None]), dot(tangents, sideward[:, None])
    half_length, box_half_width = (dot(survey.half_angles, np.abs(a)) for a in (upward, sideward))

    behind = (survey.rays[2] * survey.depths / front[:, None] - 1) / box_half_width[:, None]
    weights = survey.weights / CENTRAL * (np.abs(behind[:, :INSIDE]) < _APART) + TINY
    solid = weights > _SOLID * weights.max(axis=1, keepdims=True)
    # The outermost sample lies half a step of the grid inside the outline.
    top = _greatest(heights, solid) + half_length / SIDE
    half_width = (_greatest(offsets, solid) + _greatest(-offsets, solid)) / 2
    half_width = np.minimum(half_width + 2 * box_half_width / SIDE, box_half_width)
    half_length = (top + _greatest(-heights, solid) + half_length / SIDE) / 2
    area = (behind[:, :INSIDE] < _APART).mean(axis=1) * survey.half_angles.prod(axis=1)
    lead = _MEDIAN_LEAD * np.minimum(area / half_length, half_width)
    distances = front / np.maximum(1 - lead, 0.5)
    radii = half_width * distances
    middles = np.column_stack([_mean(tangents[..., 0], weights), _mean(tangents[..., 1], weights)])

    shoulders = weights * (heights[:, :INSIDE] > (top - 0.5 * half_length)[:, None])
    crown = _mean(offsets, shoulders)
    aside = (crown - _mean(offsets, weights)) * distances
    rise = ((top - _mean(heights, weights)) * distances - _TOP_WIDTH * radii * steep) / level

    screened = (behind < -_APART) & (survey.depths > 0)
    hidden = screened[:, :INSIDE] @ CENTRAL / CENTRAL.sum()
    cut_off = survey.unseen[:, INSIDE:].mean(axis=1)
    # Where something nearer borders on the top, the cluster may go on behind it.
    just_above = np.abs((heights - top[:, None]) / half_length[:, None] - _ABOVE) < _ABOVE
    just_above &= np.abs(offsets - crown[:, None]) < _TOP_WIDTH * half_width[:, None]
    covered = (just_above & (screened | survey.unseen)).sum(axis=1)
    covered = covered / np.maximum(just_above.sum(axis=1), 1)

    variances = np.empty((len(radii), 3))
    shares = _SIDEWAYS_SIGMA + _HIDDEN_SIGMA * hidden + _CUT_OFF_SIGMA * cut_off
    variances[:, :2] = np.square(survey.half_angles * (distances * shares)[:, None])
    variances[:, 2] = _DEPTH_SIGMA**2 * (radii**2 + (far - near) ** 2)
    height_sigma = radii * np.hypot(covered, _STEEP_SIGMA * steep / level)
    sightings = np.zeros(len(radii), SIGHTING)
    centers = np.column_stack([middles, np.ones(len(radii))]) * distances[:, None]
    sightings["center"] = (centers[:, None] @ survey.axes)[:, 0]
    sightings["covariance"] = survey.axes.transpose(0, 2, 1) * variances[:, None] @ survey.axes
    sightings["covariance"] += outer(height_sigma[:, None] * up)
    sightings["diameter"], sightings["belief"] = 2 * radii, 1
    sightings["visible"] = (1 - hidden) * (1 - cut_off)
    sightings["cut_offset"] = ((sideward * aside[:, None])[:, None] @ survey.axes[:, :2])[:, 0]
    sightings["cut_offset"] += (np.maximum(rise, 0) + _STALK)[:, None] * up
    return sightings, weights


def _mean(values: Floats, weights: Floats) -> Floats:
    return np.asarray(dot(values[:, :INSIDE], weights) / weights.sum(axis=1))


def _greatest(values: Floats, among: Array) -> Floats:
    return np.asarray(np.where(among, values[:, :INSIDE], -np.inf).max(axis=1))
