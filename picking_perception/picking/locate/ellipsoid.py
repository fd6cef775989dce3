"""Fits a nearly round ellipsoid to each fruit's skin, outline and box, with a covariance.

Every measurement says how far the surface lies out along one normal. Those normals are the same
for every fruit, so the normal equations of a whole frame are one matrix product. Besides centre,
size and shape, the fit solves for two faults of depth cameras, so that neither bends the result:
depth that lies a little beside the colour, and depth that is flatter than the fruit.
"""

from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Bools, Floats
from picking_perception.core.crop import Crop
from picking_perception.core.geometry import dot, lengths, outer
from picking_perception.picking.locate.outline import (
    AREAS,
    DIRECTIONS,
    PATTERN,
    RINGS,
    SPOKES,
    Outline,
)

# The unknowns, and the measurements. Lengths are in guessed radii.
_CENTER, _GROWTH, _SHAPE, _FAULTS, _UNKNOWNS = slice(0, 3), 3, slice(4, 9), slice(9, 12), 12
_DEPTH_AXIS, _OVALITY = 4, slice(5, 7)
_SKIN = slice(0, int((RINGS < 0.95).sum()) * SPOKES)
_EDGES = slice(_SKIN.stop, _SKIN.stop + SPOKES)
_SIDES = slice(_EDGES.stop, None)
_POINTS, _RIM = slice(0, _EDGES.stop), slice(_EDGES.start, None)

_ITERATIONS = 3
# Depth noise is correlated, and so are a fruit's bumps: more samples bring no more knowledge.
_INDEPENDENT_DEPTHS = 18.0
_INDEPENDENT_EDGES = 12.0
_COMMON_NOISE = 0.12
"""The share of the depth's variance that is common to a whole fruit, so shows in no residual."""
_BUMPS, _EDGE_ERROR, _BOX_ERROR = 0.022, 0.026, 0.1
_EDGE_PIXELS, _BOX_PIXELS = 0.4, 0.5
"""Standard deviations, in radii and in pixels. They were set on simulated canopies."""
_FLATTENING = 0.027
"""The deviation of a semi-axis from the mean radius, for fruit up to 15% flatter than a sphere."""
_NECK_PULL = 0.06
"""About how far a pear's neck draws the fit away from its body."""
_PRIOR_SIGMAS = np.array([0.5, 0.5, 0.5, 0.2, *[_FLATTENING] * 5, 0.01, 0.01, 0.03])
_PRIOR_PER_PIXEL = np.array([0] * 9 + [0.7, 0.7, 3])
"""Of each unknown. A depth camera's faults grow with the width of a pixel."""
_SIGMAS_IN_RANGE, _LEAST_RANGE = 4, 0.2
"""The crop's range of sizes spans so many, once widened by that share of its lower end."""
_DEPTH_PER_OVALITY = 0.8

# The robust fit.
_OUTLIER_VARIANCES, _GUESS_ERROR, _MOST_CHANGE = 6, 0.15, 0.7
_TRIMMED_SCATTER = 1.5
"""Makes up for the residuals that were weighted down, in the estimate of the noise."""
_FIRST_AREA = 0.05
"""The share of the skin that the first estimate of the noise counts for."""
_COVARIANCE_SCALE, _ENOUGH_SKIN, _SCALE_PER_LACK = 0.66, 0.45, 3
"""Set so that the truth lies in the 95% ellipsoid as often, in benchmarks/picking_accuracy.py."""

_SKIN_SLACK = 1.1
_BESIDE, _BESIDE_COSINE = (1.06, 1.26), 0.93
"""The radii, and the angle, within which something nearer makes a side of the box untrustworthy."""
_FLAT_BULGE, _ROUND_BULGE, _FLAT_SIGMAS = 0.4, 0.9, 1.3
"""A sphere bulges by 1. A flat thing is under the first, and surely under the second."""
_RIDGE, _LEAST_SCATTER = 1e-5, 1e-4

_HALF_ROOT_3 = 0.75**0.5
_SHAPES = _HALF_ROOT_3 * np.array(
    [
        np.diag([-0.5, -0.5, 1]) / _HALF_ROOT_3,
        np.diag([1, -1, 0]),
        [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
        [[0, 0, 1], [0, 0, 0], [1, 0, 0]],
        [[0, 0, 0], [0, 0, 1], [0, 1, 0]],
    ]
)
"""The five ways to deform a sphere into an ellipsoid of the same volume."""
_SIDE_NORMALS = np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])


def _jacobian() -> Floats:
    """(measurements, unknowns): how far each unknown moves the surface along each normal."""
    across = np.concatenate([PATTERN.offsets[:, _SKIN].T, DIRECTIONS.T, _SIDE_NORMALS])
    facing = np.sqrt(np.maximum(1 - dot(across, across), 0))
    normals = np.column_stack([across, -facing])
    shapes = np.einsum("si,kij,sj->sk", normals, _SHAPES, normals)
    faults = np.column_stack([across, facing * (1 - facing)])
    faults[_RIM] = 0
    return np.column_stack([normals, np.ones(len(normals)), shapes, faults]).astype(np.float32)


def _beside_box() -> Floats:
    """(samples, 4): the mean of the samples just outside the fruit, towards each side."""
    radii = lengths(PATTERN.offsets.T)
    beside = _SIDE_NORMALS @ PATTERN.offsets > _BESIDE_COSINE * radii
    beside &= (radii > _BESIDE[0]) & (radii < _BESIDE[1])
    return np.asarray(beside.T / beside.sum(axis=1), dtype=np.float32)


_JACOBIAN, _BESIDE_BOX = _jacobian(), _beside_box()
_PRODUCTS = outer(_JACOBIAN).reshape(len(_JACOBIAN), -1)
_DOME = _JACOBIAN[_SKIN, :4]
"""A tilted plane (x, y and 1), and a sphere's front (the third column)."""
_DOME_PRODUCTS = outer(_DOME).reshape(-1, 16)
_FACING = _JACOBIAN[_SKIN, 2] ** 2
_ROUNDING = -_SHAPES.reshape(5, 9).astype(np.float32)
_IDENTITY = np.eye(3, dtype=np.float32)


@dataclass(frozen=True)
class Ellipsoids:
    """In the Outline's axes and units."""

    centers: Floats
    covariances: Floats
    diameters: Floats
    visible: Floats
    flat: Bools
    skin: Floats
    """(n, s): the area of visible skin at each sample."""


def fit_ellipsoids(outline: Outline, crop: Crop, up: Floats) -> Ellipsoids:
    state, covariances = _solve(outline, crop)
    radii = 1 + state[:, _GROWTH]
    outline_radii = radii * (1 - state[:, _DEPTH_AXIS] / 2)
    # Callipers go round the equator: most often level, and the widest line of a flattened fruit.
    (x, y, _), (stretch, skew) = (outline.axes @ up).T, state[:, _OVALITY].T
    level = stretch * (y * y - x * x) - 2 * skew * x * y
    ovality = np.hypot(stretch, skew)
    widening = _HALF_ROOT_3 * (-ovality if crop.shape == "pear" else (level + ovality) / 2)

    off_center = PATTERN.offsets - state[:, :2, None]
    within = np.einsum("nks,nks->ns", off_center, off_center) < (_SKIN_SLACK * radii[:, None]) ** 2
    skin = ((outline.skin > 0.5) & within) * AREAS
    if crop.shape == "pear":
        covariances += _NECK_PULL**2 * np.eye(3)
    # What is flat is a leaf: the fruit, if there is one, is somewhere behind it.
    flat = _is_flat(outline)
    covariances[flat, 2, 2] += 1
    return Ellipsoids(
        centers=state[:, _CENTER],
        covariances=covariances,
        diameters=2 * outline_radii * (1 + widening),
        visible=np.minimum(skin.sum(axis=1) / outline_radii**2, 1) * ~flat,
        flat=flat,
        skin=skin,
    )


def _is_flat(outline: Outline) -> Bools:
    """Whether the skin bulges far less than a sphere would, and noise cannot explain that."""
    depths = outline.points[:, 2, _SKIN]
    weights = ((outline.skin[:, _SKIN] > 0.5) & (np.abs(depths) < 2)) * AREAS[_SKIN]
    normal = (weights @ _DOME_PRODUCTS).reshape(-1, 4, 4) + _RIDGE * np.eye(4)
    right = (weights * depths) @ _DOME
    inverse = np.linalg.inv(normal)
    terms = (inverse @ right[..., None])[..., 0]
    scatter = np.abs(dot(weights * depths, depths) - dot(terms, right)) + _LEAST_SCATTER
    bulge = terms[:, 2]
    sigma = np.sqrt(np.abs(inverse[:, 2, 2]) * scatter / _INDEPENDENT_DEPTHS)
    return np.asarray((bulge < _FLAT_BULGE) & (bulge + _FLAT_SIGMAS * sigma < _ROUND_BULGE))


def _priors(outline: Outline, crop: Crop) -> tuple[Floats, Floats]:
    """The mean and the precision of each unknown, (n, unknowns)."""
    precisions = (_PRIOR_SIGMAS + outline.pixel[:, None] * _PRIOR_PER_PIXEL) ** -2
    means = np.zeros_like(precisions)
    smallest, largest = crop.diameter_range
    usual = (smallest + largest) / 4 / outline.units
    # The crop's range speaks only of fruit that could be in it.
    plausible = np.exp(-(np.square(np.log(usual) / np.log(largest / smallest + 0.5)) ** 2))
    radius_sigma = (largest - smallest + _LEAST_RANGE * smallest) / 2 / _SIGMAS_IN_RANGE
    size_precision = plausible * (outline.units / radius_sigma) ** 2
    precisions[:, _GROWTH] += size_precision
    means[:, _GROWTH] = (usual - 1) * size_precision / precisions[:, _GROWTH]
    return means, precisions


def _solve(outline: Outline, crop: Crop) -> tuple[Floats, Floats]:
    """Reweighted least squares. Gives the unknowns, and the covariance of the centre."""
    count = len(outline.units)
    trust = np.empty((count, len(_JACOBIAN)), np.float32)
    skin_area = outline.skin[:, _SKIN] * outline.measured[:, _SKIN] * AREAS[_SKIN]
    trust[:, _SKIN] = skin_area * _INDEPENDENT_DEPTHS
    trust[:, _EDGES] = outline.edge_trust * (_INDEPENDENT_EDGES / SPOKES)
    # A pear's box takes in its neck.
    trust[:, _SIDES] = (1 - outline.hidden @ _BESIDE_BOX) ** 3 * (crop.shape == "sphere")
    variances = np.empty_like(trust)
    variances[:, _EDGES] = (_EDGE_ERROR**2 + (_EDGE_PIXELS * outline.pixel) ** 2)[:, None]
    variances[:, _SIDES] = (_BOX_ERROR**2 + (_BOX_PIXELS * outline.pixel) ** 2)[:, None]
    means, precisions = _priors(outline, crop)
    # A flattened fruit is as deep as its outline is long; a pear, as deep as it is narrow.
    depth_per_ovality = _DEPTH_PER_OVALITY * (-1 if crop.shape == "pear" else 1)
    prior_normal = precisions[:, None] * np.eye(_UNKNOWNS)

    points = np.empty((count, 3, _POINTS.stop), np.float32)
    points[..., _SKIN] = outline.points[..., _SKIN]
    edges = outline.edge_radii[:, None] * DIRECTIONS.astype(np.float32)
    state = np.zeros((count, _UNKNOWNS), np.float32)
    noise = first_noise = np.square(outline.noise, dtype=np.float32)
    for iteration in range(_ITERATIONS):
        residuals = _residuals(outline, state, points, edges)
        variances[:, _SKIN] = noise[:, None] * _FACING + _BUMPS**2
        squares = np.square(residuals)
        # Geman and McClure's weights, lenient at first, while the guess may be far off.
        widths = _OUTLIER_VARIANCES * variances + _GUESS_ERROR**2 / 4**iteration
        fits = np.square(widths / (widths + squares))
        weights = trust * fits / variances
        normal = (weights @ _PRODUCTS).reshape(prior_normal.shape) + prior_normal
        means[:, _DEPTH_AXIS] = depth_per_ovality * np.hypot(*state[:, _OVALITY].T)
        right = (weights * residuals) @ _JACOBIAN + precisions * (means - state)
        if iteration < _ITERATIONS - 1:
            step = np.linalg.solve(normal, right[..., None])[..., 0]
            state = (state + step).clip(-_MOST_CHANGE, _MOST_CHANGE).astype(np.float32)
        if iteration:
            kept = skin_area * fits[:, _SKIN]
            scatter = _TRIMMED_SCATTER * dot(kept, squares[:, _SKIN]) + _FIRST_AREA * first_noise
            noise = scatter / (kept @ _FACING + _FIRST_AREA)

    # One solve gives the last step and the centre's columns of the inverse.
    columns = np.zeros((count, _UNKNOWNS, 4))
    columns[:, _CENTER, :3], columns[..., 3] = _IDENTITY, right
    solved = np.linalg.solve(normal, columns)
    state = (state + solved[..., 3]).clip(-_MOST_CHANGE, _MOST_CHANGE).astype(np.float32)
    # What disagrees with the fit was weighted down, but is evidence against it all the same.
    agreement = (dot(trust, fits) + 1) / (trust.sum(axis=1) + 1)
    # With little skin in view, the fit leans on more that may be wrong.
    lacking = np.maximum(_ENOUGH_SKIN - skin_area.sum(axis=1), 0)
    scale = (_COVARIANCE_SCALE + _SCALE_PER_LACK * lacking) / agreement**2
    inverse = solved[:, _CENTER, :3]
    covariances = (inverse + inverse.transpose(0, 2, 1)) * (scale / 2)[:, None, None]
    covariances[:, 2, 2] += _COMMON_NOISE * noise
    return state, covariances


def _residuals(outline: Outline, state: Floats, points: Floats, edges: Floats) -> Floats:
    """How far each measurement lies outside the ellipsoid. Fills in the edges of `points`."""
    nearness = 1 / outline.distances[:, None]
    # An outline's ray grazes the fruit a little in front of the centre's plane.
    graze = state[:, 2:3] - nearness
    points[:, :2, _EDGES] = edges * (1 + graze * nearness)[:, None]
    points[:, 2, _EDGES] = graze
    rounding = _IDENTITY + (state[:, _SHAPE] @ _ROUNDING).reshape(-1, 3, 3)
    offsets = rounding @ (points - state[:, _CENTER, None])
    residuals = np.empty((len(state), len(_JACOBIAN)), np.float32)
    residuals[:, _POINTS] = np.sqrt(np.einsum("nks,nks->ns", offsets, offsets))
    residuals[:, _POINTS] -= state[:, _FAULTS] @ _JACOBIAN[_POINTS, _FAULTS].T + state[:, 3:4]
    residuals[:, _SIDES] = outline.sides * (1 + state[:, 2:3] * nearness)
    residuals[:, _SIDES] -= state @ _JACOBIAN[_SIDES].T
    return residuals - 1
