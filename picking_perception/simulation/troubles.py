"""What goes wrong in a real orchard, for the closed loop to turn on one at a time."""

from dataclasses import dataclass, replace

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.geometry import unit
from picking_perception.simulation import props
from picking_perception.simulation.growth import grow_orchard
from picking_perception.simulation.orchard import BARK, WORLD_FRAME, Branches, Orchard, rod
from picking_perception.simulation.stereo import Stereo
from picking_perception.simulation.view import View

_GUSTS = 0.035
"""Metres to each side, at the height of a gust."""
_LEAST_RANGE, _NEAREST_FRUIT = 0.28, 0.38
"""A D435's at 1280x720, and fruit near enough that their paths begin within it."""
DEPTH_LAG_NS = -15_000_000
_JUMP, _JUMPS_PER_FRAME = 0.06, 1 / 80
_INTRUDED_SHARE, _INTRUDER_FRAMES = 0.15, 12
_DECOYS_PER_METRE = 2


@dataclass(frozen=True, kw_only=True)
class Troubles:
    wind: bool = False
    intruders: bool = False
    """A hand or a branch enters the path of some of the claims."""
    least_range: bool = False
    skew: bool = False
    """Depth is taken before colour."""
    jumps: bool = False
    """Of odometry."""
    decoys: bool = False
    """Knots and knobs hang among the fruit."""

    @property
    def stereo(self) -> Stereo:
        return Stereo(range=(_LEAST_RANGE, 6.0)) if self.least_range else Stereo()

    def orchard(self, seed: int, length: float) -> Orchard:
        near = {"distance": (_NEAREST_FRUIT, 1.1)} if self.least_range else {}
        orchard = grow_orchard(seed, length=length, **near)  # type: ignore[arg-type]
        rng = np.random.default_rng([seed, 4])
        if self.decoys:
            count = round(_DECOYS_PER_METRE * length)
            orchard = props.with_decoys(orchard, rng, count, ("knot", "knob"))
        return (
            replace(orchard, sway=_GUSTS, gusts_from=rng.uniform(0, 1000)) if self.wind else orchard
        )


class Odometer:
    """Odometry that is exact, except that now and then it jumps."""

    def __init__(self, rng: np.random.Generator, *, jumps: bool) -> None:
        self.error: Floats = np.zeros(3)
        self.jumps = 0
        self._rng, self._rate = rng, _JUMPS_PER_FRAME * jumps

    def told(self, view: View) -> View:
        """The next frame, with the pose that odometry gives it."""
        if self._rng.random() < self._rate:
            self.error = self.error + _JUMP * unit(self._rng.normal(size=3) * (1, 1, 0))
            self.jumps += 1
        pose = view.frame.poses[WORLD_FRAME].copy()
        pose[:3, 3] += self.error
        return replace(
            view, frame=replace(view.frame, poses={**view.frame.poses, WORLD_FRAME: pose})
        )


@dataclass(frozen=True)
class Intruder:
    rods: Branches
    is_person: bool
    frames: range
    """Those in which it is there."""

    @classmethod
    def perhaps(
        cls, rng: np.random.Generator, skin: Floats, approach: Floats, frames: range
    ) -> "Intruder | None":
        """One that crosses the path to `skin`, from one of the `frames` on."""
        if rng.random() > _INTRUDED_SHARE:
            return None
        place = skin - approach * rng.uniform(0.03, 0.09) + rng.normal(0, 0.005, 3)
        across = unit(np.cross(approach, rng.normal(size=3)))
        first, is_person = int(rng.choice(frames)), bool(rng.random() < 0.6)
        if is_person:
            closed, gloved = rng.random(2) < 0.4
            rods = props.hand(rng, place, across, closed=closed, gloved=gloved)
        else:
            rods = rod(
                place - 0.3 * across,
                place + 0.1 * across,
                rng.uniform(0.003, 0.012),
                np.array(BARK),
            )
        return cls(rods, is_person, range(first, first + _INTRUDER_FRAMES))

    def within(self, orchard: Orchard) -> Orchard:
        if self.is_person:
            return replace(orchard, people=Branches.joined([orchard.people, self.rods]))
        return replace(orchard, branches=Branches.joined([orchard.branches, self.rods]))
