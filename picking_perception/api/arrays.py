"""A caller's arrays as a Frame, or an error that says what is wrong with them."""

import math
from collections.abc import Mapping
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from picking_perception.core.arrays import Array, Image, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth, Frame
from picking_perception.settings import Settings
from picking_perception.sources.decoding import MILLIMETRE, corrected
from picking_perception.sources.images import check_size
from picking_perception.trust import unit_fault

_LATEST_STAMP = 9e9
"""Seconds. A later stamp is in smaller units, and would overflow as nanoseconds."""
_ROUNDING = 1e-3
"""By which a rotation that was typed in may miss being one."""
_OPENCV_MODELS = {0: "plumb_bob", 4: "plumb_bob", 5: "plumb_bob", 8: "rational_polynomial"}


def frame_of(
    rgb: ArrayLike,
    depth: ArrayLike,
    camera_matrix: ArrayLike,
    distortion: ArrayLike,
    stamp: float | None,
    poses: Mapping[str, ArrayLike],
    settings: Settings,
) -> Frame:
    color = _color(rgb)
    if missing := [name for name in settings.needed_frames if name not in poses]:
        raise InputError(
            f"the settings name the frame {missing[0]!r}: give the camera's pose in it, as "
            f"poses={{{missing[0]!r}: matrix}}"
        )
    if unused := poses.keys() - settings.needed_frames:
        raise InputError(f"poses has {min(unused)!r}, which no setting names: set target_frame")
    return Frame(
        color=color,
        depth=_depth(depth, color.shape[:2], settings),
        camera=_camera(camera_matrix, distortion, color),
        stamp_ns=None if stamp is None else stamp_ns_of(stamp),
        poses={name: _pose(name, pose) for name, pose in poses.items()},
    )


def stamp_ns_of(stamp: float) -> int:
    if not isinstance(stamp, Real) or not 0 <= float(stamp) < _LATEST_STAMP:
        raise InputError(f"stamp must be a time in seconds, not {stamp!r}")
    fraction, seconds = math.modf(stamp)
    return int(seconds) * 10**9 + round(fraction * 1e9)


def _array(name: str, value: ArrayLike, dtype: type | None = None) -> Array:
    """A copy: a camera's SDK reuses its buffers, and a claim keeps its first frame."""
    try:
        return np.array(value, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def _color(rgb: ArrayLike) -> Image:
    color = _array("rgb", rgb)
    if color.dtype != np.uint8 or color.ndim != 3 or color.shape[2] != 3 or not color.size:
        raise InputError(
            f"rgb must be uint8 of shape (height, width, 3), not {color.dtype} of {color.shape}"
        )
    check_size(color.shape[1], color.shape[0], "rgb")
    return color


def _depth(depth: ArrayLike, shape: tuple[int, ...], settings: Settings) -> Depth:
    values = _array("depth", depth)
    if values.shape not in (shape, (*shape, 1)):
        raise InputError(
            f"depth must be aligned to rgb, with its shape {shape}, but has {values.shape}"
        )
    values = values.reshape(shape)
    if values.dtype == np.uint16:
        found = Depth(values, settings.depth_unit or MILLIMETRE)
    elif values.dtype.kind == "f":
        found = Depth(values.astype(np.float32, copy=False), 1.0)
    else:
        raise InputError(f"depth must be uint16 millimetres or float metres, not {values.dtype}")
    if fault := unit_fault(found):
        raise InputError(fault)
    return corrected(found, settings.depth_correction)


def _camera(camera_matrix: ArrayLike, distortion: ArrayLike, color: Image) -> Camera:
    matrix = _array("camera_matrix", camera_matrix, float)
    terms = _array("distortion", distortion, float).ravel().tolist()
    if matrix.size != 9 or matrix.ravel()[[1, 3, 6, 7, 8]].tolist() != [0, 0, 0, 0, 1]:
        raise InputError(
            f"camera_matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], not {matrix.tolist()}"
        )
    if len(terms) not in _OPENCV_MODELS:
        raise InputError(f"distortion must have OpenCV's 4, 5 or 8 terms, not {len(terms)}")
    fx, cx, fy, cy = matrix.ravel()[[0, 2, 4, 5]].tolist()
    return Camera(
        width=color.shape[1],
        height=color.shape[0],
        fx=fx,
        fy=fy,
        cx=cx,
        cy=cy,
        distortion_model=_OPENCV_MODELS[len(terms)],
        distortion=tuple(terms),
    )


def _pose(name: str, pose: ArrayLike) -> Pose:
    matrix = _array(f"the pose in {name!r}", pose, float)
    is_rigid = (
        matrix.shape == (4, 4)
        and np.isfinite(matrix).all()
        and np.allclose(matrix[3], (0, 0, 0, 1))
        and np.allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=_ROUNDING)
        and np.linalg.det(matrix) > 0
    )
    if not is_rigid:
        raise InputError(
            f"the pose in {name!r} must be a 4x4 matrix of a rotation and, in its last column, "
            "a translation in metres"
        )
    return matrix
