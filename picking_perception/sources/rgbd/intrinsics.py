"""One camera's entry in a calibration file, under the names that each tool gives its fields."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from picking_perception.core.camera import Camera
from picking_perception.core.documents import is_set, number, numbers, reading
from picking_perception.core.errors import InputError
from picking_perception.sources.calibration import CameraInfo, Region, fitted
from picking_perception.sources.decoding import MILLIMETRE

# Names are compared in lower case, and without punctuation.
_MATRIX = ("k", "cameramatrix", "intrinsicmatrix", "camk", "mtx", "intrinsics", "intrinsic")
_PROJECTION = ("p", "projectionmatrix", "projection")
_DISTORTION = re.compile(r"d|coeffs|dist(ortion)?(co\w*|param\w*)?")
_LENS_NAMES = ("distortionmodel", "distortiontype", "model", "type")
_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FISHEYE_COEFFICIENTS = ("k1", "k2", "k3", "k4")
_LENSES = {
    **dict.fromkeys(("plumbbob", "radtan", "radialtangential", "none", "pinhole"), "plumb_bob"),
    **dict.fromkeys(("equi", "fisheye", "kannalabrandt4", "kannalabrandt8"), "equidistant"),
}
_BOP_SCALES = (0.01, 10.0)
"""Millimetres for each count."""
_MILLIMETRE_SCALES = (MILLIMETRE, 1.0, 1 / MILLIMETRE)
"""How a millimetre is written: in metres, in millimetres, and in counts to the metre."""


@dataclass(frozen=True)
class Intrinsics:
    file: Path
    info: CameraInfo
    """Its size is 0 by 0 where the file states none."""
    depth_unit: float = 0.0
    """Metres for each count, where the file's format defines a field for it."""
    unclear_scale: str = ""
    """A field that speaks of depth's unit in a way that no format defines."""

    def camera(self, width: int, height: int, image: Path, *, rectified: bool = False) -> Camera:
        info = self.info if self.info.width else replace(self.info, width=width, height=height)
        with reading(self.file):
            return fitted(info.camera(rectified=rectified), width, height, str(image))


class Fields:
    def __init__(self, entry: Mapping[Any, Any]) -> None:
        # ORB-SLAM, with which TUM's data are mostly used, puts "Camera." before each name.
        self._named = {
            _plain(re.sub(r"^(Camera1?|RGBD)\.", "", str(name))): (str(name), value)
            for name, value in entry.items()
            if value not in ("", None)
        }
        self.names = list(self._named)

    def get(self, *names: str) -> Any:
        return next((self._named[name][1] for name in names if name in self._named), None)

    def numbers(self, names: tuple[str, ...], *counts: int) -> list[float]:
        """Those of the first of the fields that is there, or none."""
        for name in filter(self._named.__contains__, names):
            written, value = self._named[name]
            value = value.get("data", value) if isinstance(value, dict) else value
            words = re.split(r",?\s+", value.strip()) if isinstance(value, str) else value
            return numbers(words, written, *counts)
        return []

    def number(self, *names: str) -> float:
        return next(iter(self.numbers(names, 1)), 0.0)

    @property
    def is_camera(self) -> bool:
        matrix = self.get(*_MATRIX)
        is_section = isinstance(matrix, dict) and "data" not in matrix
        return "fx" in self._named or (matrix is not None and not is_section)


def intrinsics_of(fields: Fields, file: Path) -> Intrinsics:
    kind = str(fields.get("cameramodel") or "pinhole")
    if kind.lower() != "pinhole":
        raise InputError(
            f"the camera_model {kind!r} is not understood: calibrate with pinhole-radtan or "
            "pinhole-equi"
        )
    width, height = fields.numbers(("resolution", "cameraresolution", "imagesize"), 2) or (
        fields.number("imagewidth", "width", "w"),
        fields.number("imageheight", "height", "h"),
    )
    if bool(width) != bool(height):
        raise InputError(f"it lacks the image's {'height' if width else 'width'}")
    model, distortion = _lens(fields)
    region = Fields(fields.get("roi") or {})
    x, y, across, down = (int(region.number(n)) for n in ("xoffset", "yoffset", "width", "height"))
    info = CameraInfo(
        width=int(width),
        height=int(height),
        k=_matrix(fields),
        d=distortion,
        p=tuple(fields.numbers(_PROJECTION, 12)),
        distortion_model=model,
        binning=(int(fields.number("binningx")), int(fields.number("binningy"))),
        region=Region(x, y, across, down, is_set(region.get("dorectify"))),
    )
    return Intrinsics(file, info, *_depth_scale(fields, file))


def _plain(name: str) -> str:
    return re.sub("[^a-z0-9]", "", name.lower())


def _matrix(fields: Fields) -> tuple[float, ...]:
    values = fields.numbers(_MATRIX, 9, 4, 16)
    if not values:
        for names in (("fy",), ("cx", "ppx"), ("cy", "ppy")):
            if fields.get(*names) is None:
                raise InputError(f"it has fx, but lacks {names[0]}")
        values = [fields.number(*n) for n in (["fx"], ["fy"], ["cx", "ppx"], ["cy", "ppy"])]
    if len(values) == 4:
        fx, fy, cx, cy = values
        return fx, fields.number("skew"), cx, 0, fy, cy, 0, 0, 1
    matrix = np.reshape(values, (math.isqrt(len(values)), -1))[:3, :3]
    is_by_columns = matrix[2, :2].any() and not matrix[:2, 2].any()  # Open3D and MATLAB
    return tuple((matrix.T if is_by_columns else matrix).ravel().tolist())


def _lens(fields: Fields) -> tuple[str, tuple[float, ...]]:
    named = str(fields.get(*_LENS_NAMES) or "")
    for name in fields.names:
        if "distort" in name and name not in _LENS_NAMES and not _DISTORTION.fullmatch(name):
            raise InputError(f"{name} is not understood: list k1, k2, p1, p2 and k3 under d")
    if (fields.get("p1") is None) != (fields.get("p2") is None):
        raise InputError("it has only one of p1 and p2")
    plain = _plain(named).removeprefix("distortion")
    model = "plumb_bob" if plain.endswith("brownconrady") else _LENSES.get(plain, named)
    if is_set(fields.get("fisheyemodel", "fisheye")):
        model = "equidistant"
    listed = fields.numbers(tuple(filter(_DISTORTION.fullmatch, fields.names)))
    if not model and len(listed) == len(_FISHEYE_COEFFICIENTS) and any(listed):
        raise InputError(
            "its 4 distortion coefficients could be those of either lens model: add "
            "'distortion_model: plumb_bob', or 'distortion_model: equidistant' for a fisheye"
        )
    singles = _FISHEYE_COEFFICIENTS if model == "equidistant" else _COEFFICIENTS
    if not listed and fields.get(*singles) is not None:
        listed = [fields.number(name) for name in singles]
    return model or "plumb_bob", tuple(listed)


def _depth_scale(fields: Fields, file: Path) -> tuple[float, str]:
    if factor := fields.number("depthmapfactor"):
        return 1 / factor, ""
    if unit := fields.number("depthunit", "depthunits"):  # Our own name, and the RealSense SDK's.
        return unit, ""
    names = ("depthscale", "pngdepthscale", "depthfactor", "factordepth", "scale")
    scale = number(fields.get(*names) or 0, "depth_scale")
    if not scale:
        return 0, ""
    is_bop = "camk" in fields.names or file.stem.split("_")[0] == "camera"
    if is_bop and "depthscale" in fields.names and _BOP_SCALES[0] <= scale <= _BOP_SCALES[1]:
        return scale * MILLIMETRE, ""
    if "intrinsicmatrix" in fields.names and scale > _BOP_SCALES[1]:  # Open3D: counts to the metre.
        return 1 / scale, ""
    is_millimetre = any(math.isclose(scale, each, rel_tol=1e-4) for each in _MILLIMETRE_SCALES)
    return (MILLIMETRE, "") if is_millimetre else (0, f"a depth scale of {scale:g}")
