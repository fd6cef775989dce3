"""Grows a row of trellised apple trees from a seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.geometry import distances_to_segments, unit
from picking_perception.simulation.orchard import BARK, Branches, Fruit, Leaves, Orchard

CANOPY_HEIGHT = 1.3
"""The height of the middle of the fruiting wall."""
VARIETIES = {
    # ground colour, blush colour, least and most blush
    "red": ((196, 150, 66), (178, 30, 36), 0.85, 1.2),
    "blushed": ((188, 190, 84), (200, 56, 48), 0.4, 0.75),
    "yellow": ((222, 200, 84), (226, 140, 64), 0.0, 0.3),
    "green": ((150, 186, 78), (176, 150, 70), 0.0, 0.25),
}
_TREE_SPACING = 0.5
_UP = np.array([0.0, 0.0, 1.0])
_WIRES = ((170, 172, 176), (170, 172, 176), (50, 52, 55), (60, 130, 70))
_CANE, _CANE_RADIUS, _CANE_SHARE = (70, 135, 60), 0.006, 0.4
"""A green stake stands by this share of the trees."""
LEAF_COLORS = {
    # colour, and its share of the leaves: as real cameras show them, and not all green
    "green": ((76, 116, 54), 0.38),
    "underside": ((128, 158, 104), 0.16),
    "blue-green": ((70, 108, 112), 0.16),
    "grey": ((118, 124, 122), 0.12),
    "shaded": ((38, 48, 56), 0.08),
    "blown out": ((228, 236, 222), 0.06),
    "yellowed": ((168, 156, 70), 0.04),
}


def grow_orchard(
    seed: int,
    *,
    length: float = 2.0,
    fruit_per_metre: float = 20.0,
    distance: tuple[float, float] = (0.45, 1.1),
    diameter: tuple[float, float] = (0.055, 0.095),
    foliage: float = 1.0,
    varieties: Sequence[str] = tuple(VARIETIES),
    sway: float = 0.0,
) -> Orchard:
    """A row from x = 0 to `length`, with fruit centres at `distance` from the lane at y = 0.

    `foliage` scales the number of leaves. Time and memory grow in step with the length.
    """
    shapes, looks = np.random.default_rng(seed), np.random.default_rng([seed, 3])
    grower = _Grower(shapes, looks, distance, diameter, foliage, varieties)
    trees = max(1, round(length / _TREE_SPACING))
    edges = np.linspace(0, length, trees + 1)
    counts = np.diff(np.round(edges * fruit_per_metre)).astype(int)
    fruit: list[Fruit] = []
    for tree in range(trees):
        fruit.append(grower.fruit(edges[tree : tree + 2], counts[tree], fruit[-2:]))
    leaves, branches = [], []
    for tree in range(trees):
        around = Fruit.joined(fruit[max(tree - 2, 0) : tree + 3])
        branches.append(grower.branches(edges[tree : tree + 2], fruit[tree], around))
        leaves.append(grower.leaves(edges[tree : tree + 2], fruit[tree], around))
    all_fruit = Fruit.joined(fruit)
    all_fruit.ids[:] = np.arange(len(all_fruit))
    return Orchard(all_fruit, Leaves.joined(leaves), Branches.joined(branches), sway)


@dataclass(frozen=True)
class _Grower:
    """Makes the parts of one tree, which fills a `span` of the row."""

    rng: np.random.Generator
    looks: np.random.Generator
    """For colours and stakes, so that a change to those moves no fruit."""
    distance: tuple[float, float]
    diameter: tuple[float, float]
    foliage: float
    varieties: Sequence[str]

    def fruit(self, span: Floats, count: int, neighbours: list[Fruit]) -> Fruit:
        rng = self.rng
        oval = rng.uniform(0, 0.025, count)
        shape = np.stack([1 + oval, 1 - oval, rng.uniform(0.85, 1.0, count)], axis=1)
        radii = rng.uniform(*self.diameter, count)[:, None] / 2 * shape
        stems = unit(_UP + rng.normal(0, 0.5, (count, 3)))
        sides = unit(np.cross(stems, rng.normal(size=(count, 3))))
        kinds = [VARIETIES[name] for name in rng.choice(list(self.varieties), count)]
        tint = rng.normal(1, 0.05, (count, 3))
        return Fruit(
            ids=np.zeros(count, dtype=np.int64),
            centers=self._hang(span, radii[:, 0], neighbours),
            rotations=np.stack([sides, np.cross(stems, sides), stems], axis=2),
            radii=radii,
            bumps=rng.uniform(0, (0.03, 0.015), (count, 2)),
            ground_colors=np.reshape([kind[0] for kind in kinds], (count, 3)) * tint,
            blush_colors=np.reshape([kind[1] for kind in kinds], (count, 3)) * tint,
            blush=np.array([rng.uniform(kind[2], kind[3]) for kind in kinds]),
            light=rng.uniform(0.15, 1.0, count),
        )

    def _hang(self, span: Floats, radii: Floats, neighbours: list[Fruit]) -> Floats:
        """Centres at which no two fruit overlap, and about a third touch the one before."""
        centers = [center for fruit in neighbours for center in fruit.centers]
        sizes = [radius for fruit in neighbours for radius in fruit.radii[:, 0]]
        first = len(centers)
        for radius in radii:
            for _ in range(1000):
                if len(centers) > first and self.rng.random() < 0.35:
                    side = unit(self.rng.normal(size=3) * (1, 0.7, 0.6))
                    center = centers[-1] + side * (sizes[-1] + radius)
                else:
                    center = self._scatter(span, 1, self.distance, spread=0.33)[0]
                gaps = np.linalg.norm(np.reshape(centers, (-1, 3)) - center, axis=1) - sizes
                if (gaps > radius - 1e-9).all() and (
                    self.distance[0] <= center[1] <= self.distance[1]
                ):
                    break
            else:
                raise ValueError("the canopy has no room for so many fruit")
            centers.append(center)
            sizes.append(radius)
        return np.reshape(centers[first:], (-1, 3))

    def _scatter(
        self, span: Floats, count: int, distance: tuple[float, float], spread: float
    ) -> Floats:
        """Points in a wedge that widens away from the lane, as a camera's view does."""
        y = self.rng.uniform(*distance, count)
        z = CANOPY_HEIGHT + y * self.rng.uniform(-spread, spread, count)
        return np.stack([self.rng.uniform(span[0], span[1], count), y, z], axis=1)

    def branches(self, span: Floats, own: Fruit, around: Fruit) -> Branches:
        rng, (near, far) = self.rng, self.distance
        foot = np.array([rng.uniform(span[0] + 0.1, span[1] - 0.1), far + 0.08, 0.0])
        parts = [self._bough(foot, foot + 2.6 * _UP, 0.028, 0.014, 0.15)]
        for tip in self._scatter(span, 3, (near, (near + far) / 2 + 0.1), spread=0.45):
            tip[0] += rng.normal(0, 0.15)
            root = foot + _UP * (tip[2] + rng.normal(0, 0.15))
            parts.append(self._bough(root, tip, 0.011, 0.004, 0.08))
        for top in own.centers + own.rotations[..., 2] * (own.radii[:, :1] + 0.014):
            root = top + rng.normal((0, 0.16, 0.04), (0.08, 0.03, 0.04))
            parts.append(self._bough(root, top, 0.005, 0.003, 0.1))
        for height in (-0.55, -0.2, 0.15, 0.5):
            y = near + 0.7 * (far - near)
            knots = np.array(
                [[x, y, CANOPY_HEIGHT + height] for x in np.linspace(span[0], span[1], 3)]
            )
            parts.append(_rods(knots, np.full(2, 0.0015), _WIRES[self.looks.integers(4)]))
        if self.looks.random() < _CANE_SHARE:
            x, y = self.looks.uniform((span[0], (near + far) / 2), (span[1], far))
            knots = np.linspace((x, y, 0), (x + self.looks.normal(0, 0.1), y, 2.2), 23)
            parts.append(_rods(knots, np.full(22, _CANE_RADIUS), _CANE))
        wood = Branches.joined(parts)
        gaps = distances_to_segments(around.centers, wood.ends) - around.radii[:, :1]
        return wood.select(gaps.min(axis=0, initial=1) > wood.radii)

    def _bough(self, root: Floats, tip: Floats, thick: float, thin: float, step: float) -> Branches:
        pieces = math.ceil(float(np.linalg.norm(tip - root)) / step)
        knots = np.linspace(root, tip, pieces + 1)
        knots[1:-1] += self.rng.normal(0, 0.007, (pieces - 1, 3))
        color = np.multiply(BARK, self.rng.uniform(0.7, 1.15))
        return _rods(knots, np.linspace(thick, thin, pieces), tuple(color))

    def leaves(self, span: Floats, own: Fruit, around: Fruit) -> Leaves:
        rng, (near, far) = self.rng, self.distance
        amount = self.foliage * (span[1] - span[0])
        screened = own.select(rng.random(len(own)) < 0.45 * self.foliage)
        in_front = rng.normal((0, -0.03, 0), (0.025, 0.008, 0.025), (len(screened), 3))
        in_front[:, 1] -= screened.radii[:, 0]
        centers = np.concatenate(
            [
                self._scatter(span, round(50 * amount), (near - 0.03, far), spread=0.5),
                self._scatter(span, round(130 * amount), ((near + far) / 2, far + 0.1), spread=0.5),
                self._scatter(span, round(300 * amount), (far, far + 0.2), spread=0.5),
                screened.centers + in_front,
            ]
        )
        count = len(centers)
        normals = unit(rng.normal((0, -1, 0.4), 0.5, (count, 3)))
        across = unit(np.cross(normals, rng.normal((0, 0, -0.6), 1, (count, 3))))
        half_length = rng.uniform(0.033, 0.055, (count, 1))
        half_width = half_length * rng.uniform(0.45, 0.62, (count, 1))
        axes = np.stack([np.cross(across, normals) * half_length, across * half_width], axis=1)
        palette, shares = map(np.array, zip(*LEAF_COLORS.values(), strict=True))
        kinds = shares.cumsum()[:-1].searchsorted(rng.random(count))
        colors = palette[kinds] * rng.normal(1, (0.07, 0.04, 0.08), (count, 3))
        shade = np.interp(centers[:, 1:2], (near, far + 0.2), (1.1, 0.75))
        leaves = Leaves(centers, axes, colors * shade * rng.uniform(0.55, 1.3, (count, 1)))
        midribs = np.stack([centers - axes[:, 0], centers + axes[:, 0]], axis=1)
        gaps = distances_to_segments(around.centers, midribs) - around.radii[:, :1]
        return leaves.select(gaps.min(axis=0, initial=1) > 0.004)


def _rods(knots: Floats, radii: Floats, color: tuple[float, ...]) -> Branches:
    ends = np.stack([knots[:-1], knots[1:]], axis=1)
    return Branches(ends, radii, np.tile(np.array(color, dtype=float), (len(radii), 1)))
