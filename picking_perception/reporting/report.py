"""One self-contained HTML page about a recording. Its size is bounded, however long that is."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2

from picking_perception.core.declaration import SettingsGroup
from picking_perception.core.files import whole_file
from picking_perception.core.frame import Frame
from picking_perception.core.reasons import Status
from picking_perception.core.targets import Targets
from picking_perception.reporting import charts
from picking_perception.reporting.annotate import STATUS_COLORS, annotate_targets
from picking_perception.reporting.count import Count
from picking_perception.reporting.embedding import embedded
from picking_perception.reporting.faults import Fault
from picking_perception.reporting.pick_log.failures import failures
from picking_perception.reporting.pick_log.history import History
from picking_perception.reporting.summary import size_statistics
from picking_perception.reporting.views import SIZING_VISIBLE

PAGE_NAME = "index.html"
MAX_PICTURES = 48
_PICTURE_SIDE = 1280
_TIME_BINS_PER_E = 100
"""Times are counted in bins 1% wide."""


@dataclass(frozen=True)
class _Picture:
    index: int
    fruit: int
    pickable: int
    jpeg: str


class Report:
    """Call `add` for each frame, then `write`.

    `facts` are shown under the title: the model and the runtime, for instance.
    """

    def __init__(self, title: str, facts: Mapping[str, str], settings: SettingsGroup) -> None:
        self._title, self._facts, self._settings = title, facts, settings
        self._frames, self._stride = 0, 1
        self._frame_id, self._optical = "", True
        self._pictures: list[_Picture] = []
        self._sightings: Counter[Status] = Counter()
        self._times: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def add(self, frame: Frame, targets: Targets, timings: Mapping[str, float]) -> None:
        """Takes in a processed frame, with the seconds that each stage took on it."""
        self._frame_id, self._optical = targets.frame_id, targets.frame_id == frame.frame_id
        self._sightings.update(targets.statuses)
        for stage, seconds in {**timings, "all stages": sum(timings.values())}.items():
            self._times[stage][round(_TIME_BINS_PER_E * math.log(max(seconds, 1e-9)))] += 1
        if self._frames % self._stride == 0:
            if len(self._pictures) == MAX_PICTURES:
                self._pictures, self._stride = self._pictures[::2], 2 * self._stride
            pickable = targets.statuses.count(Status.PICKABLE)
            jpeg = embedded(annotate_targets(frame, targets), _PICTURE_SIDE)
            self._pictures.append(_Picture(frame.index, len(targets), pickable, jpeg))
        self._frames += 1

    def write(
        self, folder: Path, count: Count, faults: Sequence[Fault], history: History | None = None
    ) -> Path:
        """Writes the page into `folder`, and returns its path."""
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["as_written"] = partial(json.dumps, ensure_ascii=False)
        distinct = Counter(count.fruit.statuses)
        settings = [
            (each.name, getattr(self._settings, each.name), each.default)
            for each in self._settings.declarations()
        ]
        page = environment.get_template("report.html").render(
            title=self._title,
            facts=self._facts,
            frames=self._frames,
            frame_id=self._frame_id,
            count=count,
            sizes=size_statistics(count.sizes),
            sizing_visible=SIZING_VISIBLE,
            grades=list(zip(count.grade_names, count.graded(count.sizes), strict=True)),
            profile=charts.row_profile(count),
            history=history,
            failures=failures(history) if history else [],
            settings={name: value for name, value, _ in settings},
            changed={name: value for name, value, default in settings if value != default},
            pickable=distinct[Status.PICKABLE],
            colors={status.value: color for status, color in STATUS_COLORS.items()},
            statuses=[
                (status.value, distinct[status], self._sightings[status])
                for status in Status
                if distinct[status] or self._sightings[status]
            ],
            maps=charts.row_maps(count, optical=self._optical),
            histogram=charts.size_histogram(count),
            times={stage: _milliseconds(bins) for stage, bins in self._times.items()},
            faults=faults,
            pictures=self._pictures,
        )
        with whole_file(folder / PAGE_NAME) as file:
            file.write_text(page, encoding="utf-8", errors="backslashreplace")
        return folder / PAGE_NAME


def _milliseconds(bins: Counter[int]) -> list[float]:
    """The median, the 95th percentile and the longest."""
    found, wanted, passed = [], [share * bins.total() for share in (0.5, 0.95, 1)], 0
    for time_bin, count in sorted(bins.items()):
        reached = sum(passed < rank <= passed + count for rank in wanted)
        found += [1000 * math.exp(time_bin / _TIME_BINS_PER_E)] * reached
        passed += count
    return found
