"""Sightings made by geometry alone, with SciPy's rotations, for any motion and any fault."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from picking_perception.calibration.observations import PATH_TIMES, Keyframe, Observations
from picking_perception.calibration.solve import Task, solve

AHEAD = np.array([0, 0, 0.7, 1])
_HALF_VIEW = (0.65, 0.38)
_NOISE = np.array([0.0006, 0.0006, 0.0015])


def poses(shifts, turns):
    matrices = np.tile(np.eye(4), (*np.shape(shifts)[:-1], 1, 1))
    rotations = Rotation.from_rotvec(np.reshape(turns, (-1, 3))).as_matrix()
    matrices[..., :3, :3] = rotations.reshape(matrices[..., :3, :3].shape)
    matrices[..., :3, 3] = shifts
    return matrices


MOUNT = poses([0.1, -0.05, 0.2], [-np.pi / 2, 0, 0])
"""The camera looks along the mount's y axis, and z is up."""


def swaying(travel=(0.12, 0.08, 0.08), turn=(0.25, 0.25, 0.35), speed=0.0):
    def path(times):
        swing = np.sin(times[..., None] * [1.1, 2.3, 1.7, 2.7, 1.4, 1.9] + np.arange(6))
        return poses(
            swing[..., :3] * travel + times[..., None] * [speed, 0, 0], swing[..., 3:] * turn
        )

    return path


@dataclass
class Trial:
    """The recording of a robot that is wrong about its camera."""

    seed: int = 0
    path: object = None
    angle: float = np.radians(3)
    shift: float = 0.02
    clock: float = 0.04
    depth: float = 1.03
    seconds: float = 10
    rate: float = 6
    wind: float = 0
    strays: float = 0
    """False sightings for each true one."""
    missed: float = 0.1
    pose_noise: float = 0
    """Of /tf, in metres and radians."""
    row: tuple = (-0.8, 1.0)
    fruit: int = 25
    held: bool = False
    """One fruit rides on the path, and the camera stands."""

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.path = self.path or swaying()
        ways = self.rng.normal(size=(2, 3))
        ways /= np.linalg.norm(ways, axis=1, keepdims=True)
        self.believed = MOUNT @ poses(self.shift * ways[0], self.angle * ways[1])
        self.task = Task(
            target_frame="tool0" if self.held else "odom", mount_frame="mount", is_held=self.held
        )

    def keyframes(self):
        rng = self.rng
        fruit = rng.uniform((self.row[0], 0.5, -0.1), (self.row[1], 1.0, 0.5), (self.fruit, 3))
        phases = rng.uniform(0, 2, fruit.shape)
        for number, now in enumerate(np.arange(0, self.seconds, 1 / self.rate)):
            points = fruit + self.wind * np.sin(4.4 * now + phases) * (1, 0.5, 0.2)
            camera = self._target_from_mount(np.array(now)) @ MOUNT
            if self.held:
                points = np.vstack([_into(MOUNT, points), _into(camera, [[0, 0, 0.1]])])
            else:
                points = _into(camera, points)
            in_view = (np.abs(points[:, :2]) < points[:, 2:] * _HALF_VIEW).all(axis=1)
            points = points[in_view & (rng.random(len(points)) > self.missed)]
            count = round(self.strays * len(points))
            strays = rng.uniform((-0.4, -0.25, 0.4), (0.4, 0.25, 1), (count, 3))
            points = np.vstack([points + rng.normal(0, _NOISE, points.shape), strays])
            noise = poses(*rng.normal(0, self.pose_noise, (2, len(PATH_TIMES), 3)))
            path = self._target_from_mount(now - self.clock + PATH_TIMES) @ noise
            covariances = np.tile(np.diag(_NOISE**2), (len(points), 1, 1))
            yield Keyframe(number, 0, points / self.depth, covariances, path)

    def solved(self, keyframes=None):
        seen = Observations.of(keyframes or list(self.keyframes()))
        return solve(seen, self.believed, self.task, tolerance=0.01)

    def miss(self, solution):
        """How far a fruit 0.7 m ahead is misplaced."""
        found = solution.correction
        measured = AHEAD * (1, 1, found.depth_factor / self.depth, 1)
        return np.linalg.norm(found.mount @ measured - MOUNT @ AHEAD)

    def _target_from_mount(self, times):
        if self.held:
            return np.linalg.inv(poses([0.1, 0.55, 0.1], [0, 0, 0]) @ self.path(times))
        return self.path(times)


def _into(pose, points):
    return (points - pose[:3, 3]) @ pose[:3, :3]
