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
from picking_perception.core.targets import Census, Targets
from picking_perception.reporting.faults import Fault
from picking_perception.reporting.records import Record, frame_record
from picking_perception.sources.bags.storage import BAG_SUFFIXES

_RESULT_SUFFIXES = (".jsonl", ".json", ".html")


@dataclass(frozen=True)
class Destinations:
    jsonl: Path | None = None
    summary: Path | None = None
    report: Path | None = None
    bag: Path | None = None

    def check(self, recording: Path, other_inputs: Iterable[Path | None]) -> None:
        """Refuses, before any work is done, what would fail at the end or destroy an input."""
        if self.bag and self.bag.exists():
            raise InputError(f"{self.bag} exists already: --output-bag only writes a new bag")
        if self.bag and recording.resolve() in self.bag.resolve().parents:
            raise InputError(f"{self.bag} is inside the recording: write the bag elsewhere")
        if self.report and self.report.exists() and not self.report.is_dir():
            raise InputError(f"{self.report} is a file: --report takes a folder")
        page = self.report / "index.html" if self.report else None
        outputs = [path for path in (self.jsonl, self.summary, page, self.bag) if path]
        inputs = [path for path in (recording, *other_inputs) if path and path.exists()]
        parts = [file for file in outputs if any(_is_part_of(file, source) for source in inputs)]
        refuse_overwriting(outputs, inputs + parts)
        for place, output in enumerate(outputs):
            for other in outputs[:place]:
                if other.resolve() in (output.resolve(), *output.resolve().parents):
                    raise InputError(f"{other} is named for two outputs: give each its own")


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
        self, destinations: Destinations, stack: ExitStack, title: str, facts: Mapping[str, str]
    ) -> None:
        self._folder = destinations.report
        self._lines = _open_whole(destinations.jsonl, stack)
        self._summary = _open_whole(destinations.summary, stack)
        self._report = self._bag = None
        if destinations.bag:
            from picking_perception.replay.output_bag import output_bag

            self._bag = stack.enter_context(output_bag(destinations.bag))
        if self._folder:
            from picking_perception.reporting.report import Report

            self._report = Report(title, facts)

    def add(
        self, frame: Frame, targets: Targets, warnings: Sequence[str], timings: Mapping[str, float]
    ) -> None:
        if self._lines:
            record = frame_record(frame.index, targets)
            if warnings:
                record["warnings"] = warnings
            self._lines.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
        if self._bag:
            self._bag.add(frame, targets)
        if self._report:
            self._report.add(frame, targets, timings)

    def finish(self, summary: Record, census: Census, faults: Sequence[Fault]) -> None:
        if self._summary:
            self._summary.write(f"{json.dumps(summary, indent=1)}\n".encode())
        if self._report and self._folder:
            self._report.write(self._folder, census, faults)


def _open_whole(path: Path | None, stack: ExitStack) -> BinaryIO | None:
    if path is None:
        return None
    is_stream = path.exists() and not path.is_file()  # Such as /dev/null, or a pipe.
    partial = path if is_stream else stack.enter_context(whole_file(path.resolve()))
    return stack.enter_context(partial.open("wb"))
