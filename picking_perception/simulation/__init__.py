"""An orchard with exact truth, for the demo, tests and benchmarks.

orchard = grow_orchard(seed=1, length=2.0)
view = SimulatedCamera(seed=1).view(orchard, facing_row(x=1.0), stamp_ns=0)
boxes = view.truth.select(view.truth.visible >= 0.25).detections(rng)
targets = pipeline.process(view.frame, boxes)
"""

from picking_perception.simulation.growth import grow_orchard
from picking_perception.simulation.orchard import WORLD_FRAME, Orchard
from picking_perception.simulation.stereo import Stereo
from picking_perception.simulation.view import (
    SimulatedCamera,
    Truth,
    View,
    d435_color,
    facing_row,
    looking,
)

__all__ = [
    "WORLD_FRAME",
    "Orchard",
    "SimulatedCamera",
    "Stereo",
    "Truth",
    "View",
    "d435_color",
    "facing_row",
    "grow_orchard",
    "looking",
]
