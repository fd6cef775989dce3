"""What one frame says about each fruit, as one row of a table."""

from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints, Pose
from picking_perception.core.geometry import transformed
from picking_perception.core.spheres import Spheres

PLAINLY_SEEN = 0.7
"""The share of a fruit that must show, for it to serve as a landmark."""
SHIFT_SIGMAS = 2.5
"""A swing, or a shift of the camera, counts as an error of this many standard deviations."""
SIGHTING = np.dtype(
    [
        ("center", float, 3),
        ("covariance", float, (3, 3)),
        ("diameter", float),
        ("visible", float),
        ("flat", float),  # 1 where its depth is that of a leaf, and not of a fruit
        ("belief", float),  # that it is the crop, by its score and the scene map, from 0 to 1
        ("ripe_share", float),  # of the visible skin; 1 where colour is not judged
        ("cut_offset", float, 3),  # from the centre, for clusters
    ]
)


@dataclass(frozen=True, kw_only=True)
class Fruit:
    """The located fruit of a frame, as best known, in the camera's frame."""

    stamp_ns: int | None
    ids: Ints
    estimates: Array
    """Of type SIGHTING."""
    classes: Ints
    unripe: Floats
    """The share of recent frames that said so. Likewise `defective` and `group`."""
    defective: Floats
    group: Floats
    confirmed: Bools
    swing: Floats
    """How far it may stray from its centre, in metres."""
    keeps_moving: Bools
    """It has moved more than once of late, as a fruit that was only nudged has not."""
    others: Spheres
    """Every fruit known to be near, in view or not."""
    mount_error: Floats
    """How far the camera's mount is seen to misplace it, in metres."""
    has_jumped: bool
    """Odometry jumped in one of the last few frames."""


def moved(pose: Pose, sightings: Array) -> Array:
    """The sightings in another coordinate frame."""
    rotation, result = pose[:3, :3], sightings.copy()
    result["center"] = transformed(pose, sightings["center"])
    result["covariance"] = rotation @ sightings["covariance"] @ rotation.T
    result["cut_offset"] = sightings["cut_offset"] @ rotation.T
    return result
