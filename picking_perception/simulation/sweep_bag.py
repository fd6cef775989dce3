"""A sweep as the bag that a miscalibrated robot would record, with no need of ROS."""

from collections.abc import Iterable, Iterator
from heapq import merge
from pathlib import Path

import numpy as np

from picking_perception.core.frame import Frame
from picking_perception.core.geometry import inverted
from picking_perception.simulation.bags import Record, image_records, tf_message, write_bag
from picking_perception.simulation.orchard import WORLD_FRAME
from picking_perception.simulation.robot import BASE_FRAME, TOOL_FRAME
from picking_perception.simulation.sweep import START_NS, Miscalibration, Sweep

CAMERA_LINK = "camera_link"
LINK_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0.015], [0, -1, 0, 0], [0, 0, 0, 1.0]])
"""What the driver publishes: as on a D435, the colour sensor is beside the root frame."""
_LEAD = 0.5
"""Seconds of /tf before the first image, and after the last."""


def write_sweep_bag(
    path: Path,
    sweep: Sweep,
    frames: Iterable[Frame],
    error: Miscalibration,
    *,
    tf_rate: float = 50.0,
) -> Path:
    """Writes a new bag folder, on the default topics. The `frames` are those of `sweep.views`.

    Its /tf leads from odom through base_link to tool0, and from the mount to camera_link.
    """
    early_ns, scale = round(error.time_offset * 1e9), 1 / error.depth_correction
    images = (r for f in frames for r in image_records(f, early_ns=early_ns, depth_scale=scale))
    records = merge(_transforms(sweep, error, tf_rate), images, key=lambda record: record[0])
    return write_bag(path, records)


def _transforms(sweep: Sweep, error: Miscalibration, rate: float) -> Iterator[Record]:
    believed = sweep.true_mount @ error.mount_error @ inverted(LINK_FROM_OPTICAL)
    base = sweep.robot.world_from_base
    fixed = [
        (WORLD_FRAME, BASE_FRAME, base),
        (sweep.mount_frame, CAMERA_LINK, believed),
        (CAMERA_LINK, Frame.frame_id, LINK_FROM_OPTICAL),
    ]
    yield START_NS - round(_LEAD * 1e9), "/tf_static", tf_message(0, fixed)
    for seconds in np.arange(-_LEAD, sweep.seconds + _LEAD, 1 / rate).tolist():
        stamp_ns, tool = START_NS + round(seconds * 1e9), sweep.world_from_tool(seconds)
        yield (
            stamp_ns,
            "/tf",
            tf_message(stamp_ns, [(BASE_FRAME, TOOL_FRAME, inverted(base) @ tool)]),
        )
