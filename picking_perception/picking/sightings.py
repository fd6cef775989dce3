"""What one frame says about each fruit, as one row of a table."""

import numpy as np

from picking_perception.core.arrays import Array, Pose
from picking_perception.core.geometry import transformed

SIGHTING = np.dtype(
    [
        ("center", float, 3),
        ("covariance", float, (3, 3)),
        ("diameter", float),
        ("visible", float),
        ("ripe_share", float),  # of the visible skin; 1 where colour is not judged
        ("cut_offset", float, 3),  # from the centre, for clusters
    ]
)


def moved(pose: Pose, sightings: Array) -> Array:
    """The sightings in another coordinate frame."""
    rotation, result = pose[:3, :3], sightings.copy()
    result["center"] = transformed(pose, sightings["center"])
    result["covariance"] = rotation @ sightings["covariance"] @ rotation.T
    result["cut_offset"] = sightings["cut_offset"] @ rotation.T
    return result
