"""The demo's drive along a row, and how what was found compares with the truth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Floats, Image
from picking_perception.core.reasons import Status
from picking_perception.core.targets import Targets
from picking_perception.simulation.growth import grow_orchard
from picking_perception.simulation.view import SimulatedCamera, View, d435_color, facing_row

START_NS = 1_000_000_000
FRAME_PERIOD_NS = 100_000_000
STEP = 0.03
"""Metres travelled between frames."""
_RUN_IN = 0.9


@dataclass(frozen=True)
class Sighting:
    """One located fruit in one frame, as the node or the pipeline gave it."""

    id: int | None
    status: Status
    center: Floats
    diameter: float


@dataclass(frozen=True)
class Answer:
    sightings: Sequence[Sighting]
    picture: Image

    @classmethod
    def from_targets(cls, targets: Targets, picture: Image) -> "Answer":
        rows = zip(targets.ids, targets.statuses, targets.centers, targets.diameters, strict=True)
        sightings = [
            Sighting(int(fruit_id) if fruit_id >= 0 else None, status, center, diameter)
            for fruit_id, status, center, diameter in rows
            if np.isfinite(center).all()
        ]
        return cls(sightings, picture)


@dataclass(frozen=True)
class Comparison:
    """A sighting beside the true fruit that is nearest to it, however far away that is."""

    sighting: Sighting
    offset: Floats
    true_diameter: float

    @classmethod
    def of(cls, sighting: Sighting, view: View) -> "Comparison":
        fruit = view.orchard.fruit
        offsets = sighting.center - fruit.centers
        nearest = np.linalg.norm(offsets, axis=1).argmin()
        return cls(sighting, offsets[nearest], fruit.diameters[nearest])


def drive(seed: int, frames: int) -> Iterator[View]:
    """What a camera sees from a platform that rocks a little as it drives along a row."""
    orchard = grow_orchard(seed, length=2 * _RUN_IN + frames * STEP, varieties=("red", "blushed"))
    camera = SimulatedCamera(seed, d435_color(1280, 720))
    for index in range(frames):
        pose = facing_row(_RUN_IN + index * STEP, yaw=0.03 * math.sin(index / 4))
        yield camera.view(orchard, pose, START_NS + index * FRAME_PERIOD_NS)
