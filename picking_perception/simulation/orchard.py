"""What stands in the simulated world. The row runs along +x, the canopy lies at +y, +z is up."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import TypeVar

import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints, Pose

WORLD_FRAME = "odom"
BARK = (104, 92, 76)
GUST_PERIOD = 25.0
_Rows = TypeVar("_Rows", bound="Rows")


@dataclass(frozen=True)
class Rows:
    """A table: each field is an array with one row for each object."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def select(self: _Rows, rows: Array) -> _Rows:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    @classmethod
    def joined(cls: type[_Rows], tables: list[_Rows]) -> _Rows:
        names = [f.name for f in fields(cls)]
        return cls(**{n: np.concatenate([getattr(t, n) for t in tables]) for n in names})


@dataclass(frozen=True)
class Fruit(Rows):
    """Tilted ellipsoids with shoulders, lobes and a cavity at each end."""

    ids: Ints
    centers: Floats
    rotations: Floats
    """(n, 3, 3): the columns are the fruit's own axes, and the last points to its stem."""
    radii: Floats
    """(n, 3), along those axes."""
    bumps: Floats
    """(n, 2): the height of the shoulders and of the lobes, as shares of the radius."""
    ground_colors: Floats
    blush_colors: Floats
    blush: Floats
    """About the share of the skin that has the blush colour."""
    light: Floats
    """0 in deep shade, 1 in full sun."""

    @property
    def diameters(self) -> Floats:
        """The mean width across the equator, which is what callipers measure."""
        return np.asarray(self.radii[:, 0] + self.radii[:, 1])


@dataclass(frozen=True)
class Leaves(Rows):
    centers: Floats
    axes: Floats
    """(n, 2, 3): from the centre to the tip, and from the centre to the edge."""
    colors: Floats


@dataclass(frozen=True)
class Branches(Rows):
    """Rods with round ends: trunks, limbs, twigs and trellis wire. All are rigid obstacles."""

    ends: Floats
    """(n, 2, 3)."""
    radii: Floats
    colors: Floats

    @classmethod
    def none(cls) -> "Branches":
        return cls(np.empty((0, 2, 3)), np.empty(0), np.empty((0, 3)))


def rod(start: Floats, stop: Floats, radius: float, color: Floats) -> Branches:
    return Branches(np.array([[start, stop]]), np.array([radius]), np.array([color], dtype=float))


@dataclass(frozen=True)
class Block:
    """A cuboid part of the robot."""

    world_from_block: Pose
    size: tuple[float, float, float]
    color: tuple[int, int, int]


@dataclass(frozen=True)
class Orchard:
    fruit: Fruit
    leaves: Leaves
    branches: Branches
    sway: float = 0.0
    """How far the wind moves the canopy to each side, in metres."""
    blocks: tuple[Block, ...] = ()
    people: Branches = field(default_factory=Branches.none)
    """Hands and forearms. The wind does not move them."""
    gusts_from: float | None = None
    """If set, the wind rises to `sway` and dies away every GUST_PERIOD or so, from this time."""

    def without(self, fruit_id: int) -> "Orchard":
        return replace(self, fruit=self.fruit.select(self.fruit.ids != fruit_id))

    def with_fruit_at(self, fruit_id: int, center: Floats) -> "Orchard":
        """The orchard with one fruit moved: into the gripper, say, or the bin."""
        centers = np.where((self.fruit.ids == fruit_id)[:, None], center, self.fruit.centers)
        return replace(self, fruit=replace(self.fruit, centers=centers))

    def at(self, seconds: float) -> "Orchard":
        """The orchard as the wind has bent it at that time, standing still."""
        sway = self.sway * (1 if self.gusts_from is None else gust(seconds - self.gusts_from))
        if not sway:
            return replace(self, sway=0.0) if self.sway else self

        def bent(points: Floats) -> Floats:
            phase = 4.4 * seconds + points @ np.array([2.1, 3.0, 1.3])
            wave = np.stack([np.sin(phase), 0.5 * np.sin(1.3 * phase), 0.2 * np.cos(phase)], -1)
            return np.asarray(points + sway * wave)

        return replace(
            self,
            fruit=replace(self.fruit, centers=bent(self.fruit.centers)),
            leaves=replace(self.leaves, centers=bent(self.leaves.centers)),
            branches=replace(self.branches, ends=bent(self.branches.ends)),
            sway=0.0,
        )


def gust(seconds: float) -> float:
    """The wind's strength, from 0 to 1. Two slow waves beat, so that no two gusts are alike."""
    turns = 2 * math.pi * seconds / GUST_PERIOD
    return max(0.6 * math.sin(turns) + 0.4 * math.sin(1.618 * turns + 1), 0) ** 2
