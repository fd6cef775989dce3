"""The camera's motion, read from the fruit themselves, for when no transform gives it.

It serves identity and counting only. It drifts, so no position that is handed out rests on it.
"""

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Pose
from picking_perception.core.geometry import (
    dot,
    inverted,
    rigid,
    squared_distances,
    transformed,
)

_VOTERS, _PAIRINGS = 24, 12
"""Fruit that vote on a shift, and the nearest tracks with which each is paired."""
_ENOUGH_IN_PLACE, _LEAST_VOTE_SHARE, _ENOUGH_VOTES = 0.6, 0.3, 2.5
_LONGEST_JUMP = 0.25
"""The most by which a frame's motion may differ from that of the frame before."""
_MATCH = 0.02
_PERSISTENCE = 0.9
"""Of the motion from frame to frame. Below 1, so that a turn which no fruit shows dies away."""
_STIFFNESS = np.diag([0.01, 0.01, 0.01, 0.003, 0.003, 0.003])
"""Holds the shifts and turns that a few fruit leave open."""
_AXIS_TURNS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(1, 0, 2).reshape(3, 9)


class Odometry:
    def __init__(self) -> None:
        self._pose = np.eye(4)
        self._step: Floats = np.zeros(6)

    def locate(self, seen: Floats, known: Floats) -> Pose:
        """`map_from_camera`, from the centres that the camera sees (best first) and the map's."""
        pose = self._pose @ _motion(self._step)
        known = transformed(inverted(pose), known)
        correction = align(seen, known) if len(seen) and len(known) else None
        if correction is None:
            self._step = np.zeros(6)
        else:
            pose = pose @ correction
            turn = cv2.Rodrigues(correction[:3, :3])[0].ravel()
            self._step = _PERSISTENCE * (self._step + np.concatenate([correction[:3, 3], turn]))
        self._pose = pose
        return pose


def _motion(shift_and_turn: Floats) -> Pose:
    return rigid(*shift_and_turn.reshape(2, 3))


def align(seen: Floats, known: Floats) -> Pose | None:
    """The small motion that lays `seen` on `known`, if most of what can match does."""
    seen = seen[:_VOTERS]
    gaps = squared_distances(seen, known)
    shift = np.zeros(3)
    if np.mean(gaps.min(axis=1) < _MATCH**2) < _ENOUGH_IN_PLACE:
        # Each pairing of a fruit with a track proposes a shift. The true one is proposed most.
        nearest = gaps.argsort(axis=1)[:, :_PAIRINGS]
        shifts = (known[nearest] - seen[:, None]).reshape(-1, 3)
        votes = np.exp(-squared_distances(shifts, shifts) / (2 * _MATCH**2)).sum(axis=1)
        jumps = dot(shifts, shifts) / _LONGEST_JUMP**2
        best = np.where(jumps > 1, -np.inf, votes - jumps).argmax()
        if jumps[best] > 1 or votes[best] < min(_LEAST_VOTE_SHARE * len(seen), _ENOUGH_VOTES):
            return None
        shift = shifts[best]

    motion = np.eye(4)
    motion[:3, 3] = shift
    for width in (_MATCH, _MATCH / 2):
        points = transformed(motion, seen)
        errors = known[squared_distances(points, known).argmin(axis=1)] - points
        weights = np.exp(-dot(errors, errors) / (2 * width**2))
        jacobians = np.empty((len(points), 6, 3))
        jacobians[:, :3], jacobians[:, 3:] = np.eye(3), (points @ _AXIS_TURNS).reshape(-1, 3, 3)
        normal = np.einsum("n,nik,njk->ij", weights, jacobians, jacobians) + _STIFFNESS
        change = np.linalg.solve(normal, np.einsum("n,nik,nk->i", weights, jacobians, errors))
        motion = _motion(change) @ motion
    return motion
