"""Depth files, and the unit of their values."""

from pathlib import Path

import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth
from picking_perception.sources.decoding import MILLIMETRE, agreed_unit
from picking_perception.sources.images import check_size, read_depth_image
from picking_perception.sources.rgbd.intrinsics import Intrinsics
from picking_perception.sources.rgbd.layout import ARRAY_SUFFIX

_BEYOND_RANGE = 40.0
"""Metres. No depth camera's view begins so far away."""
_NEAREST_SHARE = 0.1
_SAMPLE_STEP = 8
_SET_UNIT = "--set depth_unit=METRES, such as 0.001 for millimetres"


def counts_unit(setting: float, intrinsics: Intrinsics) -> float:
    """Metres for each count, as the setting or the calibration states it. 0 if neither does."""
    if intrinsics.unclear_scale and not setting:
        raise InputError(
            f"{intrinsics.file} has {intrinsics.unclear_scale}, which tools mean in different "
            f"ways: say what one count of depth is, with {_SET_UNIT}"
        )
    return agreed_unit(setting, intrinsics.depth_unit, intrinsics.file)


def read_depth(path: Path, unit: float, *, is_tum: bool) -> Depth:
    """Whole numbers are counts of `unit`. Fractions are metres, unless they cannot be."""
    values = _read_array(path) if path.suffix == ARRAY_SUFFIX else read_depth_image(path)
    if values.dtype.kind == "f":
        if _may_be_metres(values):
            return Depth(values.astype(np.float32), 1.0)
        if not unit:
            raise InputError(f"the values of {path} are too large to be metres: {_SET_UNIT}")
    elif is_tum and not unit:
        raise InputError(
            "folders in TUM's layout do not state their depth's unit: --set depth_unit=0.0002 for "
            "TUM's own 5000 counts to the metre, or depth_unit=0.001 for millimetres"
        )
    kept = values if values.dtype == np.uint16 else values.astype(np.float32)
    return Depth(kept, unit or MILLIMETRE)


def _may_be_metres(values: Array) -> bool:
    sample = values[::_SAMPLE_STEP, ::_SAMPLE_STEP]
    measured = sample[np.isfinite(sample) & (sample > 0)]
    return not measured.size or bool(np.quantile(measured, _NEAREST_SHARE) < _BEYOND_RANGE)


def _read_array(path: Path) -> Array:
    try:
        # Mapping it tells the size before any memory is taken, and unpickles nothing.
        values = np.lib.format.open_memmap(path, "r").squeeze()
    except (OSError, ValueError):
        raise InputError(
            f"{path} is missing or damaged, or is no array of numbers: save it with numpy.save"
        ) from None
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.itemsize == 1:
        raise InputError(
            f"{path} holds {values.dtype} of shape {values.shape}: depth must be rows by columns "
            "of 16-bit counts or of float metres, and not colourised"
        )
    check_size(values.shape[1], values.shape[0], path)
    return np.array(values, values.dtype.newbyteorder("="), order="C")
