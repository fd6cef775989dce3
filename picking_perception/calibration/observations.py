"""What calibration keeps of a recording: no images, only fruit and the mount's path."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints, Pose

MAX_TIME_OFFSET = 0.3
"""Seconds to each side of the `time_offset` in use, within which the true one is sought."""
_STEP = 0.02
_VELOCITY_SPAN = 2
"""Steps to each side. Over fewer, the noise of /tf would pass for motion."""
_REACH = round(MAX_TIME_OFFSET / _STEP) + _VELOCITY_SPAN + 1
PATH_TIMES = np.arange(-_REACH, _REACH + 1) * _STEP
"""Seconds from a keyframe's stamp at which the mount's pose is kept."""


@dataclass(frozen=True)
class Keyframe:
    number: int
    """Its place among the keyframes. Those that a long recording drops count too."""
    epoch: int
    centers: Floats
    covariances: Floats
    """Of its fruit, in the optical frame."""
    path: Floats
    """`target_from_mount` at each of PATH_TIMES. NaN where /tf does not tell."""


@dataclass(frozen=True)
class Correction:
    """The unknowns. The offset and the factor come on top of the settings in use."""

    mount: Pose
    """`mount_from_optical`."""
    time_offset: float = 0.0
    depth_factor: float = 1.0


@dataclass(frozen=True)
class CameraStates:
    """The optical frame in the target frame, at each keyframe."""

    poses: Floats
    pose_rates: Floats
    """Their derivatives in time."""
    known: Bools


@dataclass(frozen=True)
class Observations:
    """The keyframes end to end. Sightings are in the order of their keyframes."""

    numbers: Ints
    epochs: Ints
    paths: Floats
    keyframes: Ints
    """The keyframe of each sighting."""
    centers: Floats
    covariances: Floats

    @classmethod
    def of(cls, keyframes: Sequence[Keyframe]) -> "Observations":
        return cls(
            numbers=np.array([each.number for each in keyframes]),
            epochs=np.array([each.epoch for each in keyframes]),
            paths=np.array([each.path for each in keyframes]),
            keyframes=np.repeat(np.arange(len(keyframes)), [len(k.centers) for k in keyframes]),
            centers=np.concatenate([each.centers for each in keyframes]),
            covariances=np.concatenate([each.covariances for each in keyframes]),
        )

    def __len__(self) -> int:
        return len(self.centers)

    def __getitem__(self, sightings: Array) -> "Observations":
        return replace(
            self,
            keyframes=self.keyframes[sightings],
            centers=self.centers[sightings],
            covariances=self.covariances[sightings],
        )

    def cameras(self, correction: Correction) -> CameraStates:
        now, before, after = (
            self._mount_poses(correction.time_offset / _STEP + steps) @ correction.mount
            for steps in (0, -_VELOCITY_SPAN, _VELOCITY_SPAN)
        )
        rates = (after - before) / (2 * _VELOCITY_SPAN * _STEP)
        known = np.isfinite((now + rates).sum(axis=(1, 2)))
        now[~known], rates[~known] = np.eye(4), 0
        return CameraStates(now, rates, known)

    def placed(self, correction: Correction) -> Floats:
        """Each sighting in the target frame. NaN where the camera's pose is unknown."""
        cameras = self.cameras(correction)
        points = applied(cameras.poses[self.keyframes], correction.depth_factor * self.centers)
        return np.where(cameras.known[self.keyframes, None], points, np.nan)

    def _mount_poses(self, steps: float) -> Floats:
        """On the parabola through the nearest three. They are close enough to blend as matrices."""
        nearest = round(steps)
        share, (early, middle, late) = (
            steps - nearest,
            (self.paths[:, _REACH + nearest + side] for side in (-1, 0, 1)),
        )
        bend = late - 2 * middle + early
        return np.asarray(middle + share * (late - early) / 2 + share**2 * bend / 2)


def applied(poses: Floats, points: Floats) -> Floats:
    """Each of the points (n, 3), moved by its own pose (n, 4, 4)."""
    return np.asarray(np.einsum("nij,nj->ni", poses[:, :3, :3], points) + poses[:, :3, 3])
