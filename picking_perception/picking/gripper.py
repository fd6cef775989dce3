"""The room that a gripper sweeps on its way to a fruit, as cylinders round the approach."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.spheres import Spheres


class Section(NamedTuple):
    """One cylinder for each fruit. Its ends are measured back from the fruit's centre."""

    start: Floats
    end: Floats
    radius: Floats
    gap: float = 0.0
    """The angle of a wedge, on its upper side, that the gripper leaves open."""


@dataclass(frozen=True, kw_only=True)
class Gripper:
    """Each length is as in the setting of the same meaning."""

    radius: float
    length: float
    tube_radius: float
    tube_length: float
    finger_room: float
    finger_reach: float
    finger_gap: float

    def sections(self, fruit_radii: Floats, margins: Floats | float) -> list[Section]:
        """A part sweeps all of the path behind it, so its section runs to the path's end."""
        end, zeros = fruit_radii + self.length, np.zeros_like(fruit_radii)
        body = fruit_radii + self.tube_length
        found = [Section(body, end, zeros + self.radius + margins)]
        if self.tube_length:
            found.append(Section(fruit_radii, end, zeros + self.tube_radius + margins))
        if self.finger_room:
            opening = fruit_radii + self.finger_room + margins
            found.append(Section(fruit_radii, end, opening))
            found.append(Section(zeros - self.finger_reach, fruit_radii, opening, self.finger_gap))
        return found

    def capsules(self, spheres: Spheres, directions: Floats) -> tuple[Floats, Floats]:
        """The two ends (n, 2, 3) and the radius of a capsule round each fruit and its path."""
        centers, radii = spheres.centers, spheres.radii
        starts = centers - directions * (radii + self.length)[:, None]
        widest = np.maximum(radii + self.finger_room, max(self.radius, self.tube_radius))
        return np.stack([starts, centers], axis=1), widest
