"""Fruit as balls, which is how paths, people and obstacles are measured against them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Array, Floats, Pose
from picking_perception.core.geometry import squared_distances, transformed


@dataclass(frozen=True)
class Spheres:
    centers: Floats
    radii: Floats

    @classmethod
    def joined(cls, parts: Iterable["Spheres"]) -> "Spheres":
        every = [cls(np.empty((0, 3)), np.empty(0)), *parts]
        return cls(np.vstack([s.centers for s in every]), np.hstack([s.radii for s in every]))

    def __len__(self) -> int:
        return len(self.radii)

    def __getitem__(self, rows: Array | list[int]) -> "Spheres":
        return Spheres(self.centers[rows], self.radii[rows])

    def moved(self, pose: Pose) -> "Spheres":
        return Spheres(transformed(pose, self.centers), self.radii)

    def distances_to(self, others: "Spheres") -> Floats:
        """Between the centres of these (rows) and of the others."""
        return np.sqrt(squared_distances(self.centers, others.centers))
