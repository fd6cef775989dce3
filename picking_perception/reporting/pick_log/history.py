"""A pick log's attempts, each put together from its claim and its end, and its settings."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from picking_perception.core.errors import InputError
from picking_perception.reporting.records import Record
from picking_perception.sources.pick_log.entries import CLAIMED, OUTCOMES, read_entry

UNFINISHED = "unfinished"
"""The log holds no end of the attempt: the node was stopped, or that entry was lost."""


@dataclass
class Attempt:
    time: str
    arm: str
    target: Record
    """As claimed, unless the claim's entry is gone."""
    last_target: Record
    outcome: str = UNFINISHED
    reason: str | None = None
    claim_file: Path | None = None
    end_file: Path | None = None

    def record(self) -> Record:
        files = {"claim_entry": self.claim_file, "end_entry": self.end_file}
        own = {name: value for name, value in vars(self).items() if not name.endswith("_file")}
        return own | {name: file and file.name for name, file in files.items()}


@dataclass
class History:
    attempts: list[Attempt] = field(default_factory=list)
    changes: list[Record] = field(default_factory=list)
    """The node's `settings` and `facts`: all of them first, then each `time` those that changed."""

    @classmethod
    def read(cls, files: Sequence[Path]) -> "History":
        history = cls()
        attempts: dict[str, Attempt] = {}
        known: dict[str, Record] = {"settings": {}, "facts": {}}
        for file in files:
            with suppress(InputError):  # It is told of as a lost frame.
                entry = read_entry(file)
                now: dict[str, Record] = {"settings": entry.settings, "facts": entry.facts}
                if now != known:
                    news = {part: _changed(known[part], now[part]) for part in now}
                    history.changes.append({"time": entry.time, **news})
                    known = now
                if entry.attempt and (target := entry.target) is not None:
                    begun = Attempt(entry.time, entry.arm, target, target)
                    attempt = attempts.setdefault(entry.attempt, begun)
                    if entry.event == CLAIMED:
                        attempt.claim_file = file
                    else:
                        attempt.outcome, attempt.reason = entry.event, entry.reason
                        attempt.last_target, attempt.end_file = target, file
        history.attempts = list(attempts.values())
        return history

    @property
    def outcomes(self) -> dict[str, int]:
        counts = Counter(attempt.outcome for attempt in self.attempts)
        return {outcome: counts[outcome] for outcome in (*OUTCOMES, UNFINISHED) if counts[outcome]}

    @property
    def models(self) -> set[str]:
        return {change["facts"]["model"] for change in self.changes if "model" in change["facts"]}

    def record(self) -> Record:
        attempts = [attempt.record() for attempt in self.attempts]
        return {"outcomes": self.outcomes, "attempts": attempts, "changes": self.changes}


def _changed(before: Record, after: Record) -> Record:
    return {name: now for name, now in after.items() if name not in before or before[name] != now}
