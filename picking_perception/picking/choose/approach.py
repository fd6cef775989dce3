"""The clearest straight path to each fruit: the best of a fan that also passes a close look."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints
from picking_perception.core.geometry import sight_axes
from picking_perception.core.reasons import Reason
from picking_perception.core.spheres import Spheres
from picking_perception.picking.choose.fan import NEARBY, PATH, TILTS, candidates, look_along
from picking_perception.picking.choose.steadiness import NEW_VIEW
from picking_perception.picking.clearance import MARGIN, find_wood, meets_fruit
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings

_MOST_HIDDEN = 0.12
"""The share of a path's volume that may lie behind leaves, in holes or outside the image."""
_TO_SPARE, _WIDER = 0.2, 0.002
"""A path in use may hide this share more. A refused fruit's must be this many metres wider."""
_TRIES = 3
"""Paths to one fruit that get a close look, before it is called blocked."""
_OBSTACLES = (Reason.FRUIT, Reason.WOOD, Reason.UNSEEN)
_FAN_PERIOD_NS = 100_000_000
"""How often the fan is looked along anew. The chosen path gets its close look in every frame."""

# Preferences among clear paths, in the unit of a path that is wholly hidden.
_BLOCKED_COST, _BLOCKED_NEARBY_COST, _TILT_COST, _CHANGE_COST = 10.0, 0.4, 0.4, 0.3
_FROM_ABOVE_COST = 0.6
"""A fruit hangs from wood, often hidden, so a path from above is the least trusted."""


@dataclass(frozen=True)
class Paths:
    directions: Floats
    obstacles: list[Reason | None]
    """None for a path that is clear."""
    clutter: Floats
    """From 0 in open air to about 1 in a thicket."""


class _Fan(NamedTuple):
    place: list[float]
    """The fruit's, in the camera's frame, when the fan was looked along."""
    paths: Array


class PathFinder:
    """Remembers each fruit's path, so that it does not flicker, and for a moment its fan."""

    def __init__(self) -> None:
        self._taken: dict[int, int] = {}
        self._fans: dict[int, _Fan] = {}
        self._period: int | None = None

    def look_afresh(self) -> None:
        self._fans = {}

    def next_frame(self, stamp_ns: int | None) -> None:
        period = None if stamp_ns is None else stamp_ns // _FAN_PERIOD_NS
        if period is None or period != self._period:
            self._fans, self._period = {}, period

    def find(
        self,
        sensor: Sensor,
        settings: PickingSettings,
        ids: list[int],
        spheres: Spheres,
        errors: Floats,
        others: Spheres,
        was_refused: Bools,
        up: Floats,
    ) -> Paths:
        """Paths to `spheres`, past `others`, all in the camera's frame.

        `errors` says how far the depth of each fruit's own skin may stand out of its sphere.
        """
        axes = sight_axes(spheres.centers)
        directions = candidates(settings.approach_cone) @ axes
        fans = self._fans_of(sensor, settings, ids, spheres, errors, axes)
        hidden, wooded = fans["hidden"], fans["wooded"]
        previous = np.array([self._taken.get(i, -1) for i in ids])
        was_taken = (np.arange(len(TILTS)) == previous[:, None]) & ~was_refused[:, None]
        margins = MARGIN + _WIDER * was_refused
        unseen = hidden > _MOST_HIDDEN * (1 + _TO_SPARE * (was_taken - was_refused[:, None] / 2))
        crowded = meets_fruit(settings, spheres, directions, others, margins)
        blocked = wooded | unseen | crowded
        clutter = fans["wood_near"] + hidden + (hidden + _BLOCKED_NEARBY_COST * blocked) @ NEARBY
        costs = clutter + _BLOCKED_COST * blocked + _TILT_COST * TILTS - _CHANGE_COST * was_taken
        costs += _FROM_ABOVE_COST * np.maximum(-directions @ up, 0)
        choices: Ints = costs.argmin(axis=1)
        # A wire or a twig's end may lie between the fan's rays, so the best path gets a close look.
        rows = doubted = np.arange(len(spheres))
        for tries_left in reversed(range(_TRIES)):
            if not len(doubted := doubted[~blocked[doubted, choices[doubted]]]):
                break
            path = doubted, choices[doubted]
            looked_at = spheres[doubted], errors[doubted], directions[path], margins[doubted]
            hits = find_wood(sensor, settings, *looked_at, up)
            # One stray depth does not unseat a path in use.
            blocked[path] = wooded[path] = hits.measured + hits.unmeasured > was_taken[path]
            doubted = doubted[blocked[path]]
            if tries_left:
                choices[doubted] = (costs + _BLOCKED_COST / 2 * blocked)[doubted].argmin(axis=1)
        self._taken = dict(zip(ids, choices.tolist(), strict=True))
        path = rows, choices
        for row in (wooded[path] & ~unseen[path] & ~crowded[path]).nonzero()[0].tolist():
            self._fans[ids[row]].paths["wooded"] = True  # It stays refused until the next fan.
        causes = zip(crowded[path], wooded[path], unseen[path], strict=True)
        obstacles = [next(compress(_OBSTACLES, cause), None) for cause in causes]
        return Paths(directions[path], obstacles, clutter[path])

    def _fans_of(
        self,
        sensor: Sensor,
        settings: PickingSettings,
        ids: list[int],
        spheres: Spheres,
        errors: Floats,
        axes: Floats,
    ) -> Array:
        places, fans = spheres.centers.tolist(), self._fans
        due = [
            row
            for row, (i, place) in enumerate(zip(ids, places, strict=True))
            if i not in fans or math.dist(fans[i].place, place) > NEW_VIEW
        ]
        if due:
            found = look_along(sensor, settings, spheres[due], errors[due], axes[due])
            fans |= {ids[row]: _Fan(places[row], fan) for row, fan in zip(due, found, strict=True)}
        # np.stack is slow here: it compares each row's fields with the others'.
        joined = bytearray().join(fans[i].paths.tobytes() for i in ids)
        return np.frombuffer(joined, PATH).reshape(len(ids), -1)
