"""The crop's range of widths, measured on the labelled frames of a recording."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from picking_perception.core.arrays import Floats
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections
from picking_perception.core.frame import Frame
from picking_perception.detection.card import LEAST_DIAMETER, MOST_DIAMETER, is_diameter_range
from picking_perception.picking.locate.locator import locate
from picking_perception.picking.sampling import Sensor
from picking_perception.sources.recording import recorded_frames
from picking_perception.sources.settings import SourceSettings

_UP = np.array([0.0, -1.0, 0.0])
_LEAST_VISIBLE, _MOST_FLAT = 0.7, 0.5
_FEWEST_FRUIT = 10
_PERCENTILES = (10, 90)
"""The extremes are false boxes, and fruit that were given the depth of something else."""
_MARGIN = 1.25
"""For the fruit beyond those percentiles."""


def measured_range(
    recording: Path, settings: SourceSettings, found: Mapping[int, Detections], crop: Crop
) -> tuple[float, ...]:
    """Empty, with a warning, where the frames do not tell. `found` is by the frame's index."""
    any_size = replace(crop, diameter_range=(LEAST_DIAMETER, MOST_DIAMETER))
    frames = recorded_frames(recording, settings, lambda _: None)  # Told of at the first reading.
    widths = [
        width
        for frame in tqdm(frames, "measuring", unit=" frames", mininterval=1)
        if isinstance(frame, Frame) and frame.index in found
        for width in _widths(frame, found[frame.index], any_size)
    ]
    if len(widths) < _FEWEST_FRUIT:
        cause = f"only {len(widths)} fruit are seen well in depth, and it takes {_FEWEST_FRUIT}"
    else:
        low, high = np.percentile(widths, _PERCENTILES).tolist()
        if is_diameter_range(span := (round(low / _MARGIN, 3), round(high * _MARGIN, 3))):
            return span
        cause = f"fruit measure {low:.3g} to {high:.3g} m, so check depth_unit and the calibration"
    logging.getLogger(__name__).warning("the crop's size is not stated: %s", cause)
    return ()


def _widths(frame: Frame, found: Detections, crop: Crop) -> Floats:
    """As the node will measure them, of the fruit that are seen well."""
    if frame.depth is None or frame.camera is None or frame.fault:
        return np.empty(0)
    fruit = locate(Sensor.of(frame), found, crop, _UP)
    seen_well = (fruit["visible"] >= _LEAST_VISIBLE) & (fruit["flat"] < _MOST_FLAT)
    return np.asarray(fruit["diameter"][seen_well])
