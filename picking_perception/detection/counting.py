"""Counts for each class, their totals and their density, for one image and for many."""

from collections.abc import Collection

import numpy as np

from picking_perception.core.arrays import Ints
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections


class Counts:
    """Rows of a table. A group's fruit are unknown in number, so groups have their own total."""

    def __init__(self, crop: Crop, labels: Collection[str], *, has_area: bool) -> None:
        self._shown = [n for n, label in enumerate(crop.labels) if label in labels]
        kinds = [crop.classes[n] for n in self._shown]
        groups = np.array([kind.group for kind in kinds])
        self.has_groups, self._has_area = bool(groups.any()), has_area
        totals = {"single": ~groups, "groups": groups} if self.has_groups else {"total": ~groups}
        self._totals = np.array(list(totals.values()))
        self.header = [f"{kind.name} (groups)" if kind.group else kind.name for kind in kinds]
        self.header += totals
        if has_area:
            self.header += ["area_m2", *(f"{total}_per_m2" for total in totals)]
        self._counted, self._area = np.zeros(len(crop.classes), np.int64), 0.0

    def add(self, items: Detections, area_m2: float) -> list[float]:
        """The row of one image."""
        counted = np.bincount(items.classes, minlength=len(self._counted))
        self._counted += counted
        self._area += area_m2
        return self._row(counted, area_m2)

    def in_all(self) -> list[float]:
        return self._row(self._counted, self._area)

    def _row(self, counted: Ints, area_m2: float) -> list[float]:
        shown = counted[self._shown]
        totals = self._totals @ shown
        densities = [area_m2, *(totals / area_m2).tolist()] if self._has_area else []
        return [*shown.tolist(), *totals.tolist(), *densities]
