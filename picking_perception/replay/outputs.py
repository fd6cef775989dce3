"""The files that `replay` writes: whole or absent, and never over an input."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import orjson

from picking_perception.core.errors import InputError
from picking_perception.core.files import refuse_overwriting, whole_file
from picking_perception.core.frame import Frame
from picking_perception.core.targets import Targets
from picking_perception.replay.pictures import earlier_pictures, pictures_in
from picking_perception.reporting.count import Count
from picking_perception.reporting.count_tables import fruit_rows, section_rows
from picking_perception.reporting.faults import Fault
from picking_perception.reporting.pick_log.history import History
from picking_perception.reporting.records import Record, frame_record
from picking_perception.reporting.tables import csv_rows
from picking_perception.settings import Settings
from picking_perception.sources.bags.storage import BAG_SUFFIXES
from picking_perception.sources.pick_log.frames import LoggedFrame

_RESULT_SUFFIXES = (".jsonl", ".json", ".html", ".csv")


@dataclass(frozen=True)
class Destinations:
    jsonl: Path | None = None
    summary: Path | None = None
    report: Path | None = None
    bag: Path | None = None
    fruit_table: Path | None = None
    row_table: Path | None = None
    pictures: Path | None = None

    def check(self, recording: Path, other_inputs: Iterable[Path | None]) -> None:
        """Refuses, before any work is done, what would fail at the end or destroy an input."""
        tables = self.fruit_table, self.row_table
        if self.bag and self.bag.exists():
            raise InputError(f"{self.bag} exists already: --output-bag only writes a new bag")
        if self.bag and recording.resolve() in self.bag.resolve().parents:
            raise InputError(f"{self.bag} is inside the recording: write the bag elsewhere")
        if self.report and self.report.exists() and not self.report.is_dir():
            raise InputError(f"{self.report} is a file: --report takes a folder")
        if self.pictures:
            _check_pictures(self.pictures, recording, [self.jsonl, self.summary, self.bag, *tables])
        page = self.report / "index.html" if self.report else None
        outputs = [path for path in (self.jsonl, self.summary, page, self.bag, *tables) if path]
        inputs = [path for path in (recording, *other_inputs) if path and path.exists()]
        parts = [file for file in outputs if any(_is_part_of(file, source) for source in inputs)]
        refuse_overwriting(outputs, inputs + parts)
        for place, output in enumerate(outputs):
            for other in outputs[:place]:
                if other.resolve() in (output.resolve(), *output.resolve().parents):
                    raise InputError(f"{other} is named for two outputs: give each its own")


def _check_pictures(folder: Path, recording: Path, files: Iterable[Path | None]) -> None:
    places = folder.resolve(), *folder.resolve().parents
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: --pictures takes a folder")
    if recording.resolve() in places:
        raise InputError(f"{folder} is inside the recording: write the pictures elsewhere")
    if taken := [file for file in files if file and file.resolve() in places]:
        raise InputError(f"{taken[0]} is named for two outputs: give each its own")
    earlier_pictures(folder)


def _is_part_of(file: Path, source: Path) -> bool:
    """Earlier results may lie in a recording's folder. The other parts of a bag lie beside it."""
    file, source = file.resolve(), source.resolve()
    if not file.is_file():
        return False
    if source.is_dir():
        return source in file.parents and file.suffix not in _RESULT_SUFFIXES
    return file.parent == source.parent and (
        file.suffix in BAG_SUFFIXES or file.name == "metadata.yaml"
    )


class Outputs:
    """Each file takes its name when `stack` closes without an error."""

    def __init__(
        self,
        destinations: Destinations,
        stack: ExitStack,
        title: str,
        facts: Mapping[str, str],
        settings: Settings,
    ) -> None:
        self._folder = destinations.report
        self._lines = _open_whole(destinations.jsonl, stack)
        self._summary = _open_whole(destinations.summary, stack)
        tables = (destinations.fruit_table, fruit_rows), (destinations.row_table, section_rows)
        self._tables = [
            (stack.enter_context(csv_rows(path.resolve())), rows) for path, rows in tables if path
        ]
        self._report = self._bag = self._pictures = None
        if destinations.pictures:
            self._pictures = stack.enter_context(pictures_in(destinations.pictures))
        if destinations.bag:
            from picking_perception.replay.output_bag import output_bag

            self._bag = stack.enter_context(output_bag(destinations.bag))
        if self._folder:
            from picking_perception.reporting.report import Report

            self._report = Report(title, facts, settings)

    def add(
        self, frame: Frame, targets: Targets, warnings: Sequence[str], timings: Mapping[str, float]
    ) -> None:
        if self._lines:
            record = frame_record(frame.index, targets)
            if warnings:
                record["warnings"] = warnings
            if isinstance(frame, LoggedFrame):
                record["logged"] = {
                    "entry": frame.file.name,
                    "event": frame.entry.event,
                    "stamp_ns": frame.logged_stamp_ns,
                }
            self._lines.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
        if self._bag:
            self._bag.add(frame, targets)
        if self._pictures:
            self._pictures.add(frame, targets)
        if self._report:
            self._report.add(frame, targets, timings)

    def finish(
        self, summary: Record, count: Count, faults: Sequence[Fault], history: History | None
    ) -> None:
        for add, rows in self._tables:
            for row in rows(count):
                add(row)
        if self._summary:
            self._summary.write(f"{json.dumps(summary, indent=1)}\n".encode())
        if self._report and self._folder:
            self._report.write(self._folder, count, faults, history)


def _open_whole(path: Path | None, stack: ExitStack) -> BinaryIO | None:
    if path is None:
        return None
    is_stream = path.exists() and not path.is_file()  # Such as /dev/null, or a pipe.
    partial = path if is_stream else stack.enter_context(whole_file(path.resolve()))
    return stack.enter_context(partial.open("wb"))
