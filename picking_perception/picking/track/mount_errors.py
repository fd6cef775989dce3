"""The errors that the watch on the mount looks for, as one vector, and what they do to a centre."""

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.geometry import cross_matrices

TURN, SHIFT, DEPTH_SCALE, TRAVEL_SCALE = slice(0, 3), slice(3, 6), 6, 7
USUAL_SIGMAS = np.array([0.05] * 3 + [0.02] * 3 + [0.01, 0.05])
"""Of those errors, on a robot that has not been calibrated."""
LEAST_ERROR = 0.005
"""Metres. A fruit's centre seems to move by nearly this much when it is seen from other sides."""


def jacobians_at(centers: Floats) -> Floats:
    """(n, 3, 8): how each error moves a centre, in the camera's frame."""
    found = np.zeros((len(centers), 3, len(USUAL_SIGMAS)))
    found[..., TURN], found[..., SHIFT] = -cross_matrices(centers), np.eye(3)
    found[..., DEPTH_SCALE] = centers
    return found
