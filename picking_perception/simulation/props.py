"""Things in an orchard that are no fruit: look-alikes, green rigid things, and people's hands."""

from dataclasses import replace

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.geometry import unit
from picking_perception.simulation.orchard import BARK, Branches, Orchard, rod

SKIN_TONES = ((236, 188, 160), (224, 160, 128), (198, 134, 100), (150, 98, 70), (92, 62, 46))
GLOVE_COLORS = (
    (60, 150, 70),
    (130, 180, 60),
    (210, 50, 40),
    (235, 130, 30),
    (228, 205, 60),
    (50, 90, 190),
    (225, 225, 220),
    (45, 45, 48),
)
_KNOB_COLORS = ((200, 25, 25), (170, 20, 30), (230, 200, 40), (70, 170, 60), (30, 30, 32))
_STEEL, _NET = (150, 152, 158), (50, 120, 70)
_FOREARM = 0.28
_ROOM = 0.05
"""Metres kept between a look-alike and any fruit, so that it is plain which one was meant."""
DECOYS = ("knot", "knob", "fist", "glove")


def hand(
    rng: np.random.Generator, palm: Floats, pointing: Floats, *, closed: bool, gloved: bool
) -> Branches:
    """A hand on its forearm, whose back is turned more or less to the lane."""
    forward = unit(pointing)
    across = unit(np.cross(forward, rng.normal((0, -1, 0), 0.3)))
    back, size = np.cross(across, forward), rng.uniform(0.88, 1.12)
    skin = np.multiply(SKIN_TONES[rng.integers(len(SKIN_TONES))], rng.normal(1, 0.03, 3))
    color = np.array(GLOVE_COLORS[rng.integers(len(GLOVE_COLORS))]) if gloved else skin
    sleeve = skin if rng.random() < 0.6 else rng.uniform(30, 200, 3)

    def part(start: tuple[float, ...], stop: tuple[float, ...], radius: float) -> Branches:
        ends = palm + size * np.array([start, stop]) @ np.stack([forward, across, back])
        return rod(ends[0], ends[1], size * radius, color)

    parts = [rod(palm - 0.06 * forward, palm - _FOREARM * forward, 0.027 * size, sleeve)]
    parts.append(part((-0.06, 0, 0), (-0.02, 0, 0), 0.026))
    sides = np.linspace(-0.03, 0.03, 4)
    if closed:
        parts.append(part((0, -0.004, 0), (0, 0.004, 0), 0.04))
        face = rng.choice((-1, 1))
        parts += [part((0.03, y, 0.018 * face), (-0.005, y, 0.034 * face), 0.0115) for y in sides]
        parts.append(part((-0.025, 0.034, 0), (0, 0.04, 0.015 * face), 0.012))
    else:
        spread, bend = rng.uniform(1, 1.8), rng.uniform(-0.04, 0)
        parts += [part((-0.025, y / 2, 0), (0.03, y, 0), 0.016) for y in sides]
        parts += [part((0.03, y, 0), (0.11 - abs(y) / 2, spread * y, bend), 0.009) for y in sides]
        parts.append(part((-0.025, 0.025, 0), (0.025, 0.075, bend / 2), 0.011))
    return Branches.joined(parts)


def knot(rng: np.random.Generator, center: Floats) -> Branches:
    """A burl of a fruit's size, on a limb that leads back into the tree."""
    color = np.multiply(BARK, rng.uniform(0.7, 1.5) * rng.normal(1, (0.1, 0.03, 0.08)))
    lumps = center + rng.normal(0, 0.004, (3, 2, 3))
    parts = [rod(start, stop, rng.uniform(0.027, 0.04), color) for start, stop in lumps]
    limb = rod(center, center + rng.normal((0, 0.2, 0), 0.1), rng.uniform(0.007, 0.015), color)
    return Branches.joined([*parts, limb])


def knob(rng: np.random.Generator, center: Floats) -> Branches:
    """The ball on a machine's lever."""
    color = np.multiply(_KNOB_COLORS[rng.integers(len(_KNOB_COLORS))], rng.normal(1, 0.06, 3))
    ball = rod(center, center + 1e-4, rng.uniform(0.025, 0.042), color)
    foot = center + 0.25 * unit(rng.normal((0, 0.3, -1), 0.4))
    return Branches.joined([ball, rod(center, foot, rng.uniform(0.005, 0.01), np.array(_STEEL))])


def net(corner: Floats, side: float = 0.3, mesh: float = 0.03) -> Branches:
    """An upright square of green netting that faces the lane."""
    steps, ways = np.arange(0, side + mesh / 2, mesh), np.eye(3)[[0, 2]]
    return Branches.joined(
        [
            rod(corner + step * one, corner + step * one + side * other, 0.0015, np.array(_NET))
            for one, other in (ways, ways[::-1])
            for step in steps
        ]
    )


def with_decoy(orchard: Orchard, rng: np.random.Generator, kind: str, center: Floats) -> Orchard:
    """The orchard with one of DECOYS in it."""
    if kind in ("knot", "knob"):
        thing = (knot if kind == "knot" else knob)(rng, center)
        return replace(orchard, branches=Branches.joined([orchard.branches, thing]))
    fist = hand(rng, center, rng.normal((0, 0.2, 0.5), 0.6), closed=True, gloved=kind == "glove")
    return replace(orchard, people=Branches.joined([orchard.people, fist]))


def with_decoys(
    orchard: Orchard, rng: np.random.Generator, count: int, kinds: tuple[str, ...] = DECOYS
) -> Orchard:
    """Look-alikes that hang among the fruit. One for which no room is found is left out."""
    fruit = orchard.fruit
    for _ in range(count):
        places = rng.uniform(fruit.centers.min(axis=0), fruit.centers.max(axis=0), (20, 3))
        gaps = np.linalg.norm(places[:, None] - fruit.centers, axis=2) - fruit.diameters
        for place in places[gaps.min(axis=1) > _ROOM][:1]:
            orchard = with_decoy(orchard, rng, str(rng.choice(kinds)), place)
    return orchard
