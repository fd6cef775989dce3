"""Which of the surfaces in a box is the fruit, and roughly where.

A box may show a leaf, a neighbour and the background besides its fruit. A sphere is fitted at each
of several depths, and the one kept is that which explains the box: it fits its points closely, has
the box's own colour, does not show outside it, and has nothing seen through it.
"""

from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Bools, Floats
from picking_perception.core.crop import Crop
from picking_perception.core.geometry import TINY, dot, lengths, outer, squared_distances
from picking_perception.picking.color import color_bins, histograms
from picking_perception.picking.locate.survey import INSIDE, PATTERN, SIDE, Survey

_QUANTILES = np.array([0.08, 0.35, 0.65, 0.92], np.float32)
_MASK_QUANTILES = np.array([0.2, 0.6], np.float32)
"""Of the depths in a box, and on a mask, at which spheres are tried. A mask is mostly fruit."""
_TAKEN = 8.0
"""What a sphere loses in log-odds by being the fruit of another box."""
CUES = {
    "tightness": 18.0,  # how closely its points lie on it
    "likeness": 7.0,  # their mean weight by mask or colour
    "middle": 6.0,  # the share of them in the middle of the box
    "support": 7.0,  # the root of their share of the box
    "pierced": -1.2,  # the root of the number of rays that pass through it
    "spill_root": -1.0,
    "spill": -0.2,  # its points outside the box
    "misfit": -6.0,  # the logarithm of how far it is outside the crop's sizes
    "astray": -4.5,  # how far the box reaches past it, in radii
}
"""The log-odds that a sphere is the box's fruit, for a unit of each.

recipes/sphere_cues.py fits them anew. Its own weights do as well in the simulator and a little
worse on real, loose boxes, so these rounder ones are kept.
"""
_WEIGHTS = {
    True: np.array([*CUES.values()]),
    False: np.array([*(CUES | {"astray": -1.0}).values()]),  # A pear's box takes in its neck.
}

# The fit of each sphere, as set on simulated canopies. Lengths are in its expected radius.
_SKIN_LEAD, _MEDIAN_LEAD = 0.7, 0.75
"""How far the visible skin lies before the centre: on average, and at the seed's depth."""
_ROUGHNESS, _NOISE_BANDS = 0.08, 1.2
"""What makes up a band: a fruit's departure from a sphere, and so many times the noise."""
_FIRST_SLAB, _SHRINKING_BANDS = 0.3, (2.5, 1.4)
_TUKEY_WIDTH, _OFF_SKIN = 2.5, 3
"""In bands."""
_RADIUS_SIGMA, _SHRUNK, _GROWN = 0.13, 0.7, 1.4
_LEAST_RADIUS = 0.55
"""Of the crop's smallest diameter."""
_INDEPENDENT_SHARE = 0.25
"""Of the samples, since neighbouring depths share their noise."""
_WELL_WITHIN = 0.3
"""The square of half the chord of a ray that must end on the sphere."""
_EDGE_BEND, _MOST_NOISE = 0.05, 0.02
"""The share of the depth that marks an edge, and the most noise that is believed, in metres."""
_MIDDLE = (np.square(PATTERN.offsets[:, :INSIDE]).sum(axis=0) < 0.4).astype(np.float32)


@dataclass(frozen=True)
class Guess:
    """The sphere that best explains each box, in the camera's frame."""

    centers: Floats
    radii: Floats
    noise: Floats
    """A first estimate of the depth's standard deviation."""
    skin_colors: Floats
    other_colors: Floats
    """Histograms of what is on the sphere, and of what is not."""
    ambiguity: Floats
    """(n, 3): the way to a rival sphere, scaled by how nearly it won."""
    tried: Floats
    """(n, k, 3): the centres of all the spheres."""
    cues: Floats
    """(n, k, CUES), by which they were judged."""


def guess_spheres(survey: Survey, crop: Crop, *, has_masks: bool) -> Guess:
    points = survey.rays.astype(float) * survey.depths
    # A point's height above any sphere is linear in these, so all spheres are tried in one product.
    features = np.empty((len(survey.depths), 5, survey.depths.shape[1]))
    features[:, :3] = points.transpose(1, 0, 2)
    features[:, 3] = 1
    features[:, 4] = np.einsum("kns,kns->ns", points, points)
    noise = _roughness(survey.depths)
    seeds = survey.distance_quantiles(_MASK_QUANTILES if has_masks else _QUANTILES)
    centers, radii, bands = _fit_spheres(survey, features[..., :INSIDE], seeds, noise, crop)

    heights = _heights(features, centers, radii, bands)
    on_sphere = _closeness(heights)
    cues, on_skin = _cues(survey, centers, radii, bands, on_sphere, crop)
    scores = cues @ _WEIGHTS[crop.shape == "sphere"]
    placed = centers @ survey.axes
    scores -= _TAKEN * _is_taken(placed, radii, scores)
    rows, best = np.arange(len(scores)), scores.argmax(axis=1)
    gaps = placed - placed[rows, best, None]
    distinct = dot(gaps, gaps) > (0.5 * radii) ** 2
    rivalry = np.exp(0.5 * (scores - scores[rows, best, None])) * distinct
    rival = rivalry.argmax(axis=1)

    skin = on_skin[rows, best]
    other = (np.abs(heights[rows, best]) > _OFF_SKIN) * (survey.depths > 0).astype(np.float32)
    other[:, INSIDE:] = 1 - on_sphere[rows, best, INSIDE:]
    bins = color_bins(survey.codes)
    return Guess(
        centers=placed[rows, best],
        radii=radii[rows, best],
        noise=noise,
        skin_colors=histograms(bins[:, :INSIDE], skin),
        other_colors=histograms(bins, other),
        ambiguity=gaps[rows, rival] * rivalry[rows, rival, None] / 2,
        tried=placed,
        cues=cues,
    )


def _is_taken(centers: Floats, radii: Floats, scores: Floats) -> Bools:
    """Which spheres (n, k) another box explains better: the fruit in front has a box of its own."""
    rows, best = np.arange(len(scores)), scores.argmax(axis=1)
    gaps = squared_distances(centers.reshape(-1, 3), centers[rows, best])
    spheres, boxes = np.nonzero(gaps < radii[rows, best] ** 2 / 2)
    owners = spheres // scores.shape[1]
    taken = np.zeros(scores.size, bool)
    taken[spheres[scores[boxes, best[boxes]] > scores[owners, best[owners]]]] = True
    return taken.reshape(scores.shape)


def _roughness(depths: Floats) -> Floats:
    """Depth noise from second differences. A low quantile leaves edges and holes out."""
    grid = depths[:, :INSIDE].reshape(-1, SIDE, SIDE)
    bends = np.abs(grid[:, :-2] - 2 * grid[:, 1:-1] + grid[:, 2:]).reshape(len(grid), -1)
    smooth = bends < _EDGE_BEND * grid[:, 1:-1].reshape(len(grid), -1)
    bends[~smooth] = _MOST_NOISE
    bends.sort(axis=1)
    return np.asarray(np.minimum(bends[np.arange(len(grid)), smooth.sum(axis=1) // 3], _MOST_NOISE))


def _heights(features: Floats, centers: Floats, radii: Floats, bands: Floats) -> Floats:
    """(n, k, s): about how many bands each point lies outside each sphere."""
    terms = np.empty((*radii.shape, 5))
    terms[..., :3] = -2 * centers
    terms[..., 3] = dot(centers, centers) - radii**2
    terms[..., 4] = 1
    terms /= (2 * radii * bands)[..., None]
    return (terms @ features).astype(np.float32)


def _closeness(heights: Floats) -> Floats:
    """Tukey's weight: 1 at a height of 0, and 0 from _TUKEY_WIDTH on."""
    return np.asarray(np.square((1 - np.square(heights * (1 / _TUKEY_WIDTH))).clip(0, 1)))


def _fit_spheres(
    survey: Survey, features: Floats, seeds: Floats, noise: Floats, crop: Crop
) -> tuple[Floats, Floats, Floats]:
    """Centres (n, k, 3), radii, and the width of the band of points that counts as skin."""
    smallest = crop.diameter_range[0]
    angle = (
        survey.half_angles.min(axis=1) if crop.shape == "pear" else survey.half_angles.max(axis=1)
    )
    apparent = seeds * (angle / np.maximum(1 - _SKIN_LEAD * angle, 0.5))[:, None]
    # A small box may hold part of a larger fruit.
    expected = np.minimum(np.maximum(apparent, _LEAST_RADIUS * smallest), 2 * apparent)
    bands = np.hypot(_ROUGHNESS * expected, _NOISE_BANDS * noise[:, None])
    halves = survey.half_angles[:, None] * (seeds + _SKIN_LEAD * expected)[..., None]

    # The unknowns are the centre c and k = r² - |c|², in which |p|² = 2 c·p + k is linear.
    prior = np.zeros((*seeds.shape, 4, 4))
    slack = _ROUGHNESS * expected[..., None] + np.abs(expected[..., None] - halves)
    prior[..., [0, 1], [0, 1]] = slack**-2
    prior[..., 2, 2] = expected**-2
    centers = np.zeros((*seeds.shape, 3))
    centers[..., 2] = seeds + _MEDIAN_LEAD * expected
    pull = np.zeros((*seeds.shape, 4))
    pull[..., 2] = centers[..., 2] * prior[..., 2, 2]
    radius_weight = (2 * _RADIUS_SIGMA * expected**2) ** -2
    jacobian = features[:, :4] * np.array([2.0, 2, 2, 1])[:, None]
    products = jacobian[:, :, None] * np.concatenate([jacobian, features[:, 4:]], axis=1)[:, None]
    products = products.reshape(len(seeds), 20, INSIDE).transpose(0, 2, 1)
    point_weight = (_INDEPENDENT_SHARE / (2 * expected * bands) ** 2)[..., None, None]

    radii = expected
    slabs = _FIRST_SLAB * expected + bands / 2
    heights = (features[:, None, 2] - seeds[..., None]) / slabs[..., None]
    gradient = np.ones((*seeds.shape, 4))
    for step, widening in enumerate(_SHRINKING_BANDS):
        if step:
            heights = _heights(features, centers, radii, bands * widening)
        weights = _closeness(heights) * survey.weights[:, None]
        moments = (weights @ products).reshape(*seeds.shape, 4, 5) * point_weight
        gradient[..., :3] = 2 * centers
        aim = (expected**2 + dot(centers, centers)) * radius_weight
        normal = moments[..., :4] + prior + outer(gradient) * radius_weight[..., None, None]
        right = moments[..., 4] + pull + gradient * aim[..., None]
        solved = np.linalg.solve(normal, right[..., None])[..., 0]
        centers = solved[..., :3]
        radii = np.sqrt(np.abs(solved[..., 3] + dot(centers, centers)))
        radii = radii.clip(_SHRUNK * expected, _GROWN * expected)
    centers[..., 2] = np.maximum(centers[..., 2], 0.5 * seeds + radii)
    return centers, radii, bands


def _cues(
    survey: Survey, centers: Floats, radii: Floats, bands: Floats, on_sphere: Floats, crop: Crop
) -> tuple[Floats, Floats]:
    """Each sphere's CUES (n, k, cues), and which of the box's samples are on it."""
    sizes = np.sqrt(np.einsum("kns,kns->ns", survey.rays, survey.rays))
    along = centers @ (survey.rays / sizes).transpose(1, 0, 2).astype(float)
    chords = (along**2 - (dot(centers, centers) - radii**2)[..., None]).astype(np.float32)
    behind = (survey.depths * sizes)[:, None] - along.astype(np.float32)
    radii, bands = radii.astype(np.float32)[..., None], bands.astype(np.float32)[..., None]
    pierced = chords > _WELL_WITHIN * radii**2
    pierced &= behind + np.sqrt(np.abs(chords)) > _OFF_SKIN * bands
    on_sphere = on_sphere * (behind < 0)
    on_skin = on_sphere[..., :INSIDE] * survey.weights[:, None]

    found = on_skin.sum(axis=2)
    support = found / (survey.weights.sum(axis=1, keepdims=True) + TINY)
    likeness = found / (on_sphere[..., :INSIDE].sum(axis=2) + 1)
    tightness = dot(on_skin, on_sphere[..., :INSIDE]) / (found + 0.5)
    spill = on_sphere[..., INSIDE:].sum(axis=2)
    middle = on_skin @ _MIDDLE / (found + 0.5)
    corner = survey.half_angles[:, None] * centers[..., 2:] + np.abs(centers[..., :2])
    astray = (np.maximum(corner - radii, 0).sum(axis=2) + lengths(centers[..., :2])) / radii[..., 0]
    smallest, largest = crop.diameter_range
    misfit = np.maximum(np.log(np.maximum(smallest / 2 / radii, 2 * radii / largest)), 0)[..., 0]
    through = np.sqrt(pierced.sum(axis=2))
    merits = tightness, likeness, middle, np.sqrt(support)
    return np.stack([*merits, through, np.sqrt(spill), spill, misfit, astray], axis=2), on_skin
