"""What the node tells of its picking, counted for /diagnostics and kept in the pick log."""

import threading
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

import cv2

from picking_perception.core.arrays import Image
from picking_perception.core.frame import Frame
from picking_perception.core.reasons import Reason
from picking_perception.core.resources import version
from picking_perception.core.targets import Targets
from picking_perception.reporting.pick_log.folder import MEGABYTE
from picking_perception.reporting.pick_log.writer import Writer
from picking_perception.reporting.records import Record
from picking_perception.reporting.settings import PickLogSettings
from picking_perception.sources.pick_log.entries import (
    CLAIMED,
    OUTCOMES,
    UNSURE,
    Entry,
    Outcome,
    Snapshot,
)

_NO_REFUSALS = (Reason.CLAIMED, Reason.PICKED)
_REFUSALS_SHOWN = 3
_THUMBNAIL = (32, 24)
_SAME_VIEW = 10
"""Grey levels by which two thumbnails of one view differ at most, on average."""


class PickLog:
    """Any thread may call it. Only `flush` and `close` wait for the disk, and none raises for it.

    With no `pick_log` folder it only counts. Frames are kept by reference until they are
    written, so their pixels must not be changed.
    """

    def __init__(self, settings: PickLogSettings, facts: Mapping[str, str] | None = None) -> None:
        """All of `settings` go into each entry, with `facts` such as the model and the runtime."""
        self._settings, self._recorded = settings, asdict(settings)
        self._facts = {"version": version(), **(facts or {})}
        self._lock = threading.Lock()
        self._live: dict[str, Entry] = {}
        self._events: Counter[str] = Counter()
        self._reasons: Counter[Reason | None] = Counter()
        self._sample: tuple[int, Image] | None = None
        self._writer = None
        if settings.pick_log:
            self._writer = Writer(Path(settings.pick_log), round(settings.pick_log_size * MEGABYTE))

    def reconfigure(self, settings: PickLogSettings) -> None:
        with self._lock:
            self._settings, self._recorded = settings, asdict(settings)

    def saw(self, frame: Frame, targets: Targets) -> None:
        """Takes each processed frame. One that is not trusted is passed over."""
        if targets.fault:
            return
        with self._lock:
            self._reasons.update(targets.reasons)
            if self._writer and self._writer.is_idle and self._takes_sample(frame, targets):
                self._record(self._entry(UNSURE), frame)

    def claimed(self, arm: str, target: Record, frame: Frame | None) -> None:
        """`target` is the answer to the claim, and `frame` the one that it was chosen in."""
        with self._lock:
            entry = replace(self._entry(CLAIMED), attempt=uuid.uuid4().hex, arm=arm)
            self._live[arm] = replace(entry, target=dict(target))
            self._record(self._live[arm], frame)

    def ended(
        self,
        arm: str,
        outcome: Outcome,
        frame: Frame | None,
        *,
        reason: str | None = None,
        target: Record | None = None,
    ) -> None:
        """Ends the arm's attempt, if it has one. `target` is the fruit as last refined."""
        if outcome not in OUTCOMES:
            raise ValueError(f"an outcome is one of {', '.join(OUTCOMES)}, not {outcome!r}")
        with self._lock:
            if claim := self._live.pop(arm, None):
                entry = replace(self._entry(outcome), attempt=claim.attempt, arm=arm, reason=reason)
                self._record(replace(entry, target=dict(target) if target else claim.target), frame)

    @property
    def trouble(self) -> str | None:
        """A warning, until an entry has been written whole again."""
        cause = self._writer and self._writer.cause
        return (
            f"the pick log {self._settings.pick_log} is losing entries: {cause}" if cause else None
        )

    @property
    def counts(self) -> dict[str, str]:
        """Since it was made, as keys and values for /diagnostics."""
        with self._lock:
            events, reasons = self._events.copy(), self._reasons.most_common()
        seen = sum(count for _, count in reasons)
        refusals = [
            f"{reason.value} {count / seen:.0%}"
            for reason, count in reasons
            if reason and reason not in _NO_REFUSALS
        ]
        counts: dict[str, object] = {
            "attempts": events[CLAIMED],
            **{str(outcome): events[outcome] for outcome in OUTCOMES},
            "commonest refusals": ", ".join(refusals[:_REFUSALS_SHOWN]) or "none",
        }
        if writer := self._writer:
            counts |= {
                "pick log: entries written": writer.written,
                "pick log: entries lost": writer.lost,
                "pick log: frames left out": writer.frames_lost,
                "pick log: size (MB)": f"{writer.size / MEGABYTE:.1f}",
            }
        return {name: str(value) for name, value in counts.items()}

    def flush(self, timeout: float | None = None) -> bool:
        """Whether every entry so far has been written or lost, within so many seconds."""
        return self._writer is None or self._writer.flush(timeout)

    def close(self) -> None:
        """Waits a few seconds at most for what is still to be written."""
        if self._writer:
            self._writer.close()

    def _entry(self, event: str) -> Entry:
        time = datetime.now().astimezone().isoformat(timespec="milliseconds")
        return Entry(event=event, time=time, settings=self._recorded, facts=self._facts)

    def _record(self, entry: Entry, frame: Frame | None) -> None:
        self._events[entry.event] += 1
        if self._writer:
            self._writer.add(entry, Snapshot.of(frame) if frame else None)

    def _takes_sample(self, frame: Frame, targets: Targets) -> bool:
        """A parked robot must not fill the sample with one view."""
        stamp_ns, last = frame.stamp_ns or 0, self._sample
        if last and abs(stamp_ns - last[0]) < self._settings.unsure_interval * 1e9:
            return False
        if not (targets.detections.scores < self._settings.unsure_score).any():
            return False
        thumbnail = cv2.resize(frame.color, _THUMBNAIL, interpolation=cv2.INTER_NEAREST)
        if last and cv2.absdiff(thumbnail, last[1]).mean() <= _SAME_VIEW:
            return False
        self._sample = stamp_ns, thumbnail
        return True
