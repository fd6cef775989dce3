"""Gives each located fruit its status and its approach, and puts the fruit in order."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints, Pose
from picking_perception.core.crop import Crop
from picking_perception.core.geometry import lengths, squared_distances, traces, unit
from picking_perception.core.targets import Status
from picking_perception.picking.choose.approach import find_paths
from picking_perception.picking.claims import Claims
from picking_perception.picking.robot import reachable
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings

BEST_FIRST = (
    Status.PICKABLE,
    Status.CLAIMED,
    Status.BLOCKED,
    Status.UNCONFIRMED,
    Status.UNCERTAIN,
    Status.OCCLUDED,
    Status.OUT_OF_REACH,
    Status.UNRIPE,
    Status.DEFECTIVE,
    Status.FAILED,
    Status.PICKED,
    Status.NO_DEPTH,
)
"""A status is held as its place here. Of several reasons not to pick, the last one is given."""
CODES = {status: code for code, status in enumerate(BEST_FIRST)}

_HYSTERESIS = 0.015
"""In metres: how much nearer a fruit must be to overtake its neighbour in the order."""


def error_bounds(covariances: Floats) -> Floats:
    """The distance that the error stays within 99 times in 100, to about 5%."""
    return np.sqrt(traces(covariances) + 5 * lengths(covariances.reshape(-1, 9)))


@dataclass(frozen=True)
class Fruit:
    """The located fruit of a frame, as best known, in the camera's frame."""

    ids: Ints
    estimates: Array
    """Of type SIGHTING."""
    classes: Ints
    traits: Floats
    """(n, 3): the votes for unripe, defective and group, from 0 to 1."""
    confirmed: Bools
    others: Floats
    """(m, 4): centre and radius of every fruit known to be near, in view or not."""


@dataclass(frozen=True)
class Choice:
    codes: Ints
    approaches: Floats
    precise: Bools
    """Seen well enough to steer by."""
    costs: Floats
    """Among fruit of one status, the lowest is the best."""


class Chooser:
    """Remembers the last frame's order and approaches, so that neither flickers."""

    def __init__(self, crop: Crop) -> None:
        self._crop = crop
        self._groups = np.array([kind.group for kind in crop.classes])
        self._occluded = np.array([kind.occluded for kind in crop.classes])
        self._ranks: dict[int, int] = {}
        self._paths: dict[int, int] = {}

    def choose(
        self,
        fruit: Fruit,
        sensor: Sensor,
        poses: Mapping[str, Pose],
        settings: PickingSettings,
        claims: Claims,
        up: Floats,
    ) -> Choice:
        centers, diameters = fruit.estimates["center"], fruit.estimates["diameter"]
        ids, bounds = fruit.ids.tolist(), error_bounds(fruit.estimates["covariance"])
        smallest, largest = self._crop.diameter_range
        tolerance = settings.cut_tolerance if self._crop.shape == "cluster" else settings.tolerance
        occluded = fruit.estimates["visible"] < settings.min_visible
        unripe, defective, group = fruit.traits.T
        uncertain = (bounds > tolerance) | (fruit.ids < 0)
        uncertain |= self._groups[fruit.classes] | (group >= 0.25)
        uncertain |= (diameters < 0.95 * smallest) | (diameters > 1.05 * largest)
        codes = np.zeros(len(ids), np.intp)
        for status, applies in (
            (Status.UNCONFIRMED, ~fruit.confirmed),
            (Status.UNCERTAIN, uncertain),
            (Status.OCCLUDED, occluded | self._occluded[fruit.classes]),
            (Status.OUT_OF_REACH, ~reachable(settings, poses, centers)),
            (Status.UNRIPE, unripe >= 0.5),
            # A blemish shows from some sides only, so a minority of views is enough.
            (Status.DEFECTIVE, defective >= 0.25),
        ):
            codes[applies] = CODES[status]

        approaches, costs = unit(centers), lengths(centers)
        rows = np.flatnonzero(codes == CODES[Status.PICKABLE])
        if len(rows):
            candidates = fruit.ids[rows].tolist()
            spheres = np.column_stack([centers[rows], diameters[rows] / 2])
            previous = np.array([self._paths.get(i, -1) for i in candidates])
            errors = bounds[rows] / 2
            paths = find_paths(sensor, poses, settings, spheres, errors, fruit.others, previous, up)
            self._paths = dict(zip(candidates, paths.choices.tolist(), strict=True))
            approaches[rows] = paths.directions
            codes[rows[~paths.clear]] = CODES[Status.BLOCKED]
            costs[rows] += 0.1 * paths.clutter + 0.05 * bounds[rows] / tolerance
            costs[rows] += _burial(spheres, fruit.others)
            offered = rows[paths.clear]
            costs[offered] = self._steadied(fruit.ids[offered].tolist(), costs[offered])
            costs[rows] += [1000 * claims.failures(i) for i in candidates]
        for row, fruit_id in enumerate(ids):
            if fate := claims.status(fruit_id):
                codes[row] = CODES[fate]
        return Choice(codes, approaches, ~(occluded | uncertain), costs)

    def _steadied(self, ids: list[int], costs: Floats) -> Floats:
        """Costs that favour the last frame's order. A newcomer climbs from the back."""
        ranks = [self._ranks.get(i, len(self._ranks)) for i in ids]
        costs = costs + _HYSTERESIS * np.array(ranks)
        self._ranks = dict(zip(ids, costs.argsort().argsort().tolist(), strict=True))
        return np.asarray(costs)


def _burial(spheres: Floats, others: Floats) -> Floats:
    """A cost for each touching fruit, and more if it is in front: outer fruit come first."""
    apart = np.sqrt(squared_distances(spheres[:, :3], others[:, :3]))
    rows, columns = np.nonzero(
        (apart < 1.4 * (spheres[:, 3:] + others[:, 3])) & (apart > spheres[:, 3:])
    )
    reach = spheres[rows, 3] + others[columns, 3]
    touch = np.minimum((1.4 - apart[rows, columns] / reach) / 0.3, 1)
    lead = (lengths(spheres[rows, :3]) - lengths(others[columns, :3])) / reach
    return np.bincount(rows, touch * (0.03 + 0.3 * np.maximum(lead, 0)), len(spheres)) * 1.0
