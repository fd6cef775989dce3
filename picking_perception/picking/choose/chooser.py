"""Gives each located fruit its reason and its approach, and puts the fruit in order."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from picking_perception.core.arrays import Bools, Floats
from picking_perception.core.crop import Crop
from picking_perception.core.geometry import error_bounds, lengths, unit
from picking_perception.core.reasons import RANKS, Reason, status_of
from picking_perception.core.spheres import Spheres
from picking_perception.picking.choose.approach import PathFinder
from picking_perception.picking.choose.steadiness import Steadiness
from picking_perception.picking.choose.support import resting
from picking_perception.picking.handover.claims import History
from picking_perception.picking.people import near_people
from picking_perception.picking.robot import reachable
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings
from picking_perception.picking.sightings import SHIFT_SIGMAS, Fruit

_HYSTERESIS = 0.015
"""In metres: how much nearer a fruit must be to overtake its neighbour in the order."""
_TO_SPARE = 0.1
"""The share of each limit by which a refused fruit must pass it, until the view changes."""
_SIZE_SLACK = 0.05
_MINORITY, _MAJORITY = 0.25, 0.5

# Preferences among fruit, each as so many metres of further distance from the camera.
_CLUTTER_COST, _ERROR_COST, _FAILURE_COST = 0.1, 0.05, 1000
_NEIGHBOUR_COST, _BEHIND_COST = 0.03, 0.3
_TOUCHING, _NEIGHBOURLY = 1.1, 1.4
"""Between two centres, in the sum of their radii: a neighbour counts in full, and not at all."""


@dataclass(frozen=True)
class Choice:
    reasons: list[Reason | None]
    approaches: Floats
    covariances: Floats
    """With the hand-eye error, and each fruit's swing."""
    precise: Bools
    """Seen well enough to steer by."""
    swaying: Bools
    """It keeps moving, by more than the tolerance leaves room for."""
    costs: Floats
    """Among fruit of one status, the lowest is the best."""


def best_of(choices: Sequence[Choice]) -> Choice:
    """Of several arms' choices: each fruit as it is for the arm that can pick it best."""
    if len(choices) == 1:
        return choices[0]
    ranks = np.array([[RANKS[status_of(reason)] for reason in each.reasons] for each in choices])
    arms = np.lexsort(([each.costs for each in choices], ranks), axis=0)[0]
    rows = np.arange(len(arms))
    columns = {
        field.name: np.stack([getattr(each, field.name) for each in choices])[arms, rows]
        for field in fields(Choice)
        if field.name != "reasons"
    }
    return Choice([choices[arm].reasons[row] for row, arm in enumerate(arms)], **columns)


class Chooser:
    """Remembers the last frames' verdicts, order and approaches, so that none flickers."""

    def __init__(self, crop: Crop) -> None:
        self._crop = crop
        self._groups = np.array([kind.group for kind in crop.classes])
        self._occluded = np.array([kind.occluded for kind in crop.classes])
        self._unstated = np.array([not crop.is_for_picking(kind) for kind in crop.classes])
        self._steadiness = Steadiness()
        self._ranks: dict[int, int] = {}
        self._paths = PathFinder()

    def look_afresh(self) -> None:
        """The scene has changed, so a verdict that changes is news."""
        self._steadiness = Steadiness()
        self._paths.look_afresh()

    def choose(
        self,
        fruit: Fruit,
        sensor: Sensor,
        people: Floats,
        settings: PickingSettings,
        histories: Sequence[History],
        up: Floats,
    ) -> Choice:
        self._steadiness.next_frame()
        self._paths.next_frame(fruit.stamp_ns)
        estimates, ids = fruit.estimates, fruit.ids.tolist()
        centers, diameters = estimates["center"], estimates["diameter"]
        places = centers.tolist()
        was_refused = np.array(list(map(self._steadiness.is_refused, ids, places)), bool)
        spare = _TO_SPARE * was_refused
        tolerance = settings.tolerance_for(self._crop)
        mount_sigmas = np.maximum(settings.hand_eye_error, fruit.mount_error / SHIFT_SIGMAS)
        placed = estimates["covariance"] + np.square(mount_sigmas)[:, None, None] * np.eye(3)
        covariances = placed + np.square(fruit.swing / SHIFT_SIGMAS)[:, None, None] * np.eye(3)
        bounds = error_bounds(np.stack([estimates["covariance"], placed, covariances]))
        own_bound, _, whole_bound = bounds
        imprecise, uncalibrated, swaying = bounds > tolerance * (1 - spare)
        hidden = estimates["visible"] < settings.min_visible * (1 + spare)
        smallest, largest = self._crop.diameter_range
        missized = (diameters < (1 - _SIZE_SLACK) * smallest) | (
            diameters > (1 + _SIZE_SLACK) * largest
        )

        precise = ~(hidden | uncalibrated | missized)

        reasons: list[Reason | None] = [None] * len(ids)
        # Of several reasons, the last is given.
        for reason, applies in (
            (Reason.UNCONFIRMED, ~fruit.confirmed),
            (Reason.JUMPED, np.full(len(ids), fruit.has_jumped)),
            (Reason.SWAYING, swaying),
            (Reason.CALIBRATION, uncalibrated),
            (Reason.IMPRECISE, imprecise),
            (Reason.DOUBTFUL, estimates["belief"] < settings.sure_score * (1 + spare)),
            (Reason.SIZE, missized),
            (Reason.UNSTATED, self._unstated[fruit.classes]),
            (Reason.GROUP, self._groups[fruit.classes] | (fruit.group >= _MINORITY)),
            (Reason.DUPLICATE, fruit.ids < 0),
            (Reason.HIDDEN, hidden | self._occluded[fruit.classes]),
            (Reason.FLAT, estimates["flat"] > 0),
            (Reason.REACH, ~reachable(settings, sensor.poses, centers)),
            (Reason.LARGE, (diameters > (settings.max_diameter or np.inf)) & precise),
            (Reason.SMALL, (diameters < settings.min_diameter) & precise),
            (Reason.UNRIPE, fruit.unripe >= _MAJORITY),
            # A blemish shows from some sides only, so a minority of views is enough.
            (Reason.DEFECTIVE, fruit.defective >= _MINORITY),
        ):
            for row in applies.nonzero()[0].tolist():
                reasons[row] = reason
        reasons = [past.fate or reason for past, reason in zip(histories, reasons, strict=True)]

        approaches, costs = unit(centers), lengths(centers)
        if len(rows := np.flatnonzero([reason is None for reason in reasons])):
            candidates = fruit.ids[rows].tolist()
            spheres = Spheres(centers[rows], diameters[rows] / 2)
            errors = own_bound[rows] / 2
            paths = self._paths.find(
                sensor, settings, candidates, spheres, errors, fruit.others, was_refused[rows], up
            )
            approaches[rows] = paths.directions
            costs[rows] += (
                _CLUTTER_COST * paths.clutter + _ERROR_COST * whole_bound[rows] / tolerance
            )
            costs[rows] += _crowding(spheres, fruit.others)
            lying = np.zeros(len(rows), bool)
            if not settings.pick_resting:
                lying = resting(sensor, spheres, up if settings.target_frame else None)
            watched = near_people(people, settings, spheres, paths.directions)
            for place, row in enumerate(rows.tolist()):
                in_the_way = Reason.PERSON if watched[place] else paths.obstacles[place]
                reasons[row] = Reason.RESTING if lying[place] else in_the_way
        reasons = list(map(self._steadiness.settled, ids, places, reasons))
        offered = np.flatnonzero([reason is None for reason in reasons])
        costs[offered] = self._steadied(fruit.ids[offered].tolist(), costs[offered])
        costs[offered] += [_FAILURE_COST * histories[row].failures for row in offered.tolist()]
        swaying &= precise & fruit.keeps_moving
        return Choice(reasons, approaches, covariances, precise, swaying, costs)

    def _steadied(self, ids: list[int], costs: Floats) -> Floats:
        """Costs that favour the last frame's order. A newcomer climbs from the back."""
        ranks = [self._ranks.get(i, len(self._ranks)) for i in ids]
        costs = costs + _HYSTERESIS * np.array(ranks)
        self._ranks = dict(zip(ids, costs.argsort().argsort().tolist(), strict=True))
        return np.asarray(costs)


def _crowding(spheres: Spheres, others: Spheres) -> Floats:
    """A cost for each touching fruit, and more if it is in front: outer fruit come first."""
    apart = spheres.distances_to(others)
    rows, columns = np.nonzero(
        (apart < _NEIGHBOURLY * (spheres.radii[:, None] + others.radii))
        & (apart > spheres.radii[:, None])
    )
    reach = spheres.radii[rows] + others.radii[columns]
    touch = np.interp(apart[rows, columns] / reach, (_TOUCHING, _NEIGHBOURLY), (1, 0))
    lead = (lengths(spheres.centers[rows]) - lengths(others.centers[columns])) / reach
    costs = touch * (_NEIGHBOUR_COST + _BEHIND_COST * np.maximum(lead, 0))
    return np.bincount(rows, costs, len(spheres)).astype(float)
