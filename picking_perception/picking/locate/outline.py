"""The second look: spokes out from each guessed centre find the fruit's skin and its outline."""

from dataclasses import dataclass

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints
from picking_perception.core.detections import Detections
from picking_perception.core.geometry import lengths, sight_axes
from picking_perception.picking.color import color_bins, color_codes
from picking_perception.picking.locate.spheres import Guess
from picking_perception.picking.locate.survey import Survey
from picking_perception.picking.sampling import Pattern, Sensor, read_masks

SPOKES = 24
RINGS = np.concatenate([[0.14, 0.32, 0.47, 0.59], 0.68 + 0.06 * np.arange(13)])
"""In guessed radii. They are close together where the outline may be."""
_ANGLES = np.arange(SPOKES) * (2 * np.pi / SPOKES)
DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
PATTERN = Pattern((DIRECTIONS[:, None] * RINGS[:, None]).reshape(2, -1))
_BORDERS = np.concatenate([[0], (RINGS[1:] + RINGS[:-1]) / 2, RINGS[-1:] + 0.03])
AREAS = np.repeat(np.diff(_BORDERS**2) / SPOKES, SPOKES).astype(np.float32)
"""The share of the guessed disc that each sample stands for."""

# That a sample shows the fruit's skin. The figures here were set on simulated canopies.
_LOG_ODDS_PER_EVIDENCE = 1.5
_MASK_EVIDENCE, _MOST_COLOR_EVIDENCE, _UNSEEN_EVIDENCE = 1.5, 2.5, 4.0
_ON_SPHERE_EVIDENCE, _OFF_SPHERE_EVIDENCE, _OFF_BOX_EVIDENCE = 0.8, 1.2, 3.0
_PSEUDOCOUNT = 0.3
"""Samples that are added to each bin of a colour histogram."""
_SKIN_BAND = 0.2
"""In radii: how far the skin may lie from the guessed sphere, without noise."""
_BOX_SLACK, _BOX_FADE = 1.1, 0.3
"""In half the box's sides: where its outside begins, and over how far that becomes sure."""
_HIDING_LEAD, _HIDING_FADE = 0.4, 0.5
"""The same in radii, for how far a thing must stand before the fruit's centre to hide it."""

# That the outline lies between two rings, against a drop of 1 in the probability of skin.
_CHANGE_WEIGHT, _CLEAR_CHANGE = 1.2, 60
"""For a change of colour, and the grey levels, summed over the channels, that earn half of it."""
_OFF_GUESS_WEIGHT = 0.5
_LEAST_DROP, _SURE_DROP = 0.2, 0.7

_STEPS = np.arange(5, len(RINGS) - 1)
"""The rings at whose inner border the outline is looked for."""
_STEP_RADII = _BORDERS[_STEPS].astype(np.float32)


def _window(weights: dict[int, float]) -> Floats:
    """(steps, rings): a weighted mean of the rings at given offsets from each step."""
    offsets = np.arange(len(RINGS)) - _STEPS[:, None]
    matrix = sum(weight * (offsets == offset) for offset, weight in weights.items())
    return np.asarray(matrix / np.sum(matrix, axis=1, keepdims=True), dtype=np.float32)


_BEFORE = _window({-1: 1, -2: 0.8, -3: 0.6})
_AFTER = _window({0: 1, 1: 0.8, 2: 0.6})
_BEYOND = _window({0: 0.3, 1: 1, 2: 1})


@dataclass(frozen=True)
class Outline:
    """Lengths are in guessed radii, from the guessed centre, along `axes`."""

    axes: Floats
    units: Floats
    """(n,): the guessed radii, in metres."""
    pixel: Floats
    """(n,): the width of a pixel."""
    noise: Floats
    sides: Floats
    """(n, 4): how far out the left, top, right and bottom of the box are."""
    distances: Floats
    """(n,): to the camera."""
    points: Floats
    """(n, 3, s): what the depth shows."""
    measured: Floats
    """(n, s): 1 where there is depth."""
    skin: Floats
    """(n, s): the probability that a sample shows this fruit."""
    hidden: Floats
    """(n, s): 1 where something nearer, or the image's edge, hides the fruit's plane."""
    codes: Ints
    materials: Array
    edge_radii: Floats
    """(n, SPOKES): where the fruit ends on each spoke."""
    edge_trust: Floats
    """How surely that is its own outline, and not that of something in front."""


def trace_outlines(sensor: Sensor, detections: Detections, survey: Survey, guess: Guess) -> Outline:
    axes = sight_axes(guess.centers)
    spans = axes[:, :2] * guess.radii[:, None, None]
    samples, reach = sensor.read_around(guess.centers, spans, PATTERN)
    distances = (lengths(guess.centers) / guess.radii).astype(np.float32)
    points = np.empty((len(reach), 3, reach.shape[1]), np.float32)
    points[:, :2] = PATTERN.offsets * reach[:, None]
    points[:, 2] = (reach - 1) * distances[:, None]
    measured = (reach > 0).astype(np.float32)
    unseen = samples.outside | samples.robot

    colors = sensor.colors(samples.pixels)
    codes = color_codes(colors)
    evidence = _color_evidence(codes, guess) + _depth_evidence(points, guess) * measured
    if detections.masks is not None:
        on_mask = read_masks(detections.masks, detections.boxes, samples.pixels)
        evidence += np.where(on_mask, np.float32(_MASK_EVIDENCE), np.float32(-_MASK_EVIDENCE))
    boxes = survey.boxes.astype(np.float32).T[..., None]
    off_box = np.abs(2 * samples.pixels - (boxes[:2] + boxes[2:])) / (boxes[2:] - boxes[:2])
    outside = (np.maximum(off_box[0], off_box[1]) - _BOX_SLACK) / _BOX_FADE
    evidence -= _OFF_BOX_EVIDENCE * outside.clip(0, 1)
    evidence[unseen] = -_UNSEEN_EVIDENCE
    skin = 1 / (1 + np.exp(-_LOG_ODDS_PER_EVIDENCE * evidence))
    hidden = ((-points[:, 2] - _HIDING_LEAD) / _HIDING_FADE).clip(0, 1) * measured + unseen

    edge_radii, edge_trust = _find_edges(skin, hidden, colors)
    in_box = (survey.axes @ guess.centers[..., None])[..., 0] / guess.radii[:, None]
    halves = survey.half_angles * in_box[:, 2:]
    return Outline(
        axes=axes,
        units=guess.radii,
        pixel=guess.centers[:, 2] / sensor.camera.fx / guess.radii,
        noise=guess.noise / guess.radii,
        sides=np.concatenate([halves + in_box[:, :2], halves - in_box[:, :2]], axis=1),
        distances=distances,
        points=points,
        measured=measured,
        skin=skin,
        hidden=hidden,
        codes=codes,
        materials=sensor.scene.at(samples.pixels),
        edge_radii=edge_radii,
        edge_trust=edge_trust,
    )


def _color_evidence(codes: Ints, guess: Guess) -> Floats:
    """A mask is coarser than the image, so the fruit's own colours sharpen its edge."""
    bins = color_bins(codes)
    on, off = (c.take(bins) + _PSEUDOCOUNT for c in (guess.skin_colors, guess.other_colors))
    return np.asarray(np.log(on / off).clip(-_MOST_COLOR_EVIDENCE, _MOST_COLOR_EVIDENCE))


def _depth_evidence(points: Floats, guess: Guess) -> Floats:
    """Depth's edges are smeared and shifted, so a clear colour can outvote it."""
    band = (_SKIN_BAND + 2 * guess.noise / guess.radii).astype(np.float32)[:, None]
    heights = (np.sqrt(np.einsum("nks,nks->ns", points, points)) - 1) / band
    return np.asarray(np.maximum(_ON_SPHERE_EVIDENCE - np.square(heights), -_OFF_SPHERE_EVIDENCE))


def _find_edges(skin: Floats, hidden: Floats, colors: Array) -> tuple[Floats, Floats]:
    """On each spoke, where skin gives way to something else and the colour changes most."""
    shape = (len(skin), len(RINGS), SPOKES)
    drop = (_BEFORE - _AFTER) @ skin.reshape(shape)
    rings = colors.reshape(*shape, 3)
    change = cv2.absdiff(rings[:, 1:].reshape(-1, 3), rings[:, :-1].reshape(-1, 3))
    change = (change.astype(np.float32) @ np.ones(3, np.float32)).reshape(len(skin), -1, SPOKES)
    change = change[:, _STEPS[0] - 1 : -1]
    strength = drop + _CHANGE_WEIGHT * change / (change + _CLEAR_CHANGE)
    strength -= _OFF_GUESS_WEIGHT * np.abs(_STEP_RADII - 1)[:, None]
    step = strength.argmax(axis=1)
    chosen = (np.arange(len(skin))[:, None] * len(_STEPS) + step) * SPOKES + np.arange(SPOKES)
    contrast = ((drop.take(chosen) - _LEAST_DROP) / (_SURE_DROP - _LEAST_DROP)).clip(0, 1)
    openness = 1 - (_BEYOND @ hidden.reshape(shape)).take(chosen)
    return _STEP_RADII.take(step), contrast * openness * openness * openness
