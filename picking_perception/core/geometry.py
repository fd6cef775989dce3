"""Batched geometry that the picking stages share."""

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Pose

TINY = 1e-9
"""Keeps a divisor from being zero."""
_LEVI_CIVITA = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9)


def transformed(pose: Pose, points: Floats) -> Floats:
    return points @ pose[:3, :3].T + pose[:3, 3]


def rigid(translation: Floats, rotation_vector: Floats) -> Pose:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(rotation_vector)[0], translation
    return pose


def inverted(pose: Pose) -> Pose:
    inverse = np.eye(4)
    inverse[:3, :3] = pose[:3, :3].T
    inverse[:3, 3] = -pose[:3, 3] @ pose[:3, :3]
    return inverse


def dot(first: Floats, second: Floats) -> Floats:
    """Dot products along the last axis."""
    products: Floats = np.einsum("...i,...i->...", first, second)
    return products


def lengths(vectors: Floats) -> Floats:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Floats) -> Floats:
    return vectors / lengths(vectors)[..., None]


def outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]


def traces(matrices: Floats) -> Floats:
    sums: Floats = np.einsum("...ii->...", matrices)
    return sums


def error_bounds(covariances: Floats) -> Floats:
    """The distance that an error stays within 99 times in 100, to about 5%."""
    norms = np.sqrt(np.einsum("...ij,...ij->...", covariances, covariances))
    return np.asarray(np.sqrt(traces(covariances) + 5 * norms))


def distances_to_segments(points: Floats, ends: Floats) -> Floats:
    """From each of `points` (n, 3) to each of the line segments `ends` (m, 2, 3), as (n, m)."""
    along = ends[:, 1] - ends[:, 0]
    offsets = points[:, None] - ends[:, 0]
    share = np.clip(dot(offsets, along) / dot(along, along), 0, 1)
    return lengths(offsets - share[..., None] * along)


def cross_matrices(vectors: Floats) -> Floats:
    """For each of `vectors` (..., 3), the matrix that gives its cross product with another."""
    return np.asarray(vectors @ _LEVI_CIVITA).reshape(*vectors.shape, 3)


def cross(first: Floats, second: Floats) -> Floats:
    """Of rows (n, 3). On a few rows, NumPy's own takes five times as long."""
    return np.asarray(cross_matrices(first) @ second[..., None])[..., 0]


def squared_distances(first: Floats, second: Floats) -> Floats:
    """Between every point of `first` (rows) and every point of `second`."""
    return np.abs(dot(first, first)[:, None] + dot(second, second) - 2 * first @ second.T)


def sight_axes(points: Floats) -> Floats:
    """For points (n, 3) in front of the camera, rows right, down and along the line of sight."""
    along = unit(points)
    tilt = along.copy()
    tilt[:, 2] += 1
    axes = np.eye(3) - outer(tilt) / tilt[:, 2, None, None]
    axes[:, 2] = along
    return axes


def orientations(approaches: Floats, up: Floats) -> Floats:
    """Quaternions (x, y, z, w) with +Z along each approach and +X as near to `up` as can be."""
    level = up - approaches * (approaches @ up)[:, None]
    level[dot(level, level) < 1e-12] = up[[1, 2, 0]]  # any X suits an upright approach
    x, z = unit(level), approaches
    y = cross(z, x)
    return quaternions(np.stack([x, y, z], axis=2))


def quaternion_of(rotation: Floats) -> tuple[float, ...]:
    """A 3 x 3 rotation as (x, y, z, w), with w not negative."""
    found = quaternions(rotation[None])[0]
    return tuple((found if found[3] >= 0 else -found).tolist())


def quaternions(rotation: Floats) -> Floats:
    """Rotations (n, 3, 3) as (x, y, z, w)."""
    # This matrix is 4 q q^T; its row with the largest diagonal gives q most exactly.
    trace = traces(rotation)
    products = np.empty((len(trace), 4, 4))
    products[:, :3, :3] = rotation + rotation.transpose(0, 2, 1)
    products[:, :3, :3] += (1 - trace)[:, None, None] * np.eye(3)
    turn = rotation[:, [2, 0, 1], [1, 2, 0]] - rotation[:, [1, 2, 0], [2, 0, 1]]
    products[:, 3, :3] = products[:, :3, 3] = turn
    products[:, 3, 3] = 1 + trace
    return unit(products[np.arange(len(trace)), np.einsum("nii->ni", products).argmax(axis=1)])
