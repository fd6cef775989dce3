"""The thread that encodes and writes entries, so that nobody else waits for the disk."""

import os
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from picking_perception.core.errors import PickingError
from picking_perception.reporting.pick_log.folder import LogFolder
from picking_perception.sources.pick_log.entries import Entry, Snapshot, packed

MOST_FRAMES, MOST_ENTRIES = 8, 1000
"""That may wait. Past the first, an entry goes without its frame; past the second, it is lost."""
_CLOSE_WAIT = 3.0
_NICENESS = 10
"""Frames go first on a busy CPU. Not the lowest priority, as it holds the GIL now and then."""
_TOO_SLOW = "its disk does not keep up; move pick_log to a faster one"


class Writer:
    """`add` never waits for the disk, and never raises."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self.cause: str | None = None
        """Why entries or their frames are being lost, with the cure."""
        self.written = self.lost = self.frames_lost = self.size = 0
        self._path, self._most_bytes = path, most_bytes
        self._folder: LogFolder | None = None
        self._waiting: deque[tuple[Entry, Snapshot | None]] = deque()
        self._frames = 0
        self._is_starting, self._is_closing = True, False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="pick-log", daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        return not self._waiting

    def add(self, entry: Entry, snapshot: Snapshot | None) -> None:
        with self._changed:
            if self._is_closing or len(self._waiting) >= MOST_ENTRIES:
                self.lost += 1
                return
            if snapshot and self._frames >= MOST_FRAMES:
                snapshot, self.cause = None, _TOO_SLOW
                self.frames_lost += 1
            self._frames += snapshot is not None
            self._waiting.append((entry, snapshot))
            self._changed.notify_all()

    def flush(self, timeout: float | None = None) -> bool:
        """Whether all that was added has been dealt with, within so many seconds."""
        with self._changed:
            return self._changed.wait_for(lambda: self.is_idle and not self._is_starting, timeout)

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify_all()
        self._thread.join(_CLOSE_WAIT)
        if self._thread.is_alive():
            self.cause = _TOO_SLOW

    def _run(self) -> None:
        with suppress(OSError):
            os.nice(_NICENESS)  # On Linux, of this thread alone.
        self.cause = self._write(None) or self.cause  # A folder that is of no use shows at once.
        with self._changed:
            self._is_starting = False
            self._changed.notify_all()
        while self._has_work():
            self._write_next()
        if self._folder:
            self._folder.close()

    def _has_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closing)
            return bool(self._waiting)

    def _write_next(self) -> None:
        cause = self._write(self._waiting[0])
        with self._changed:
            has_frame = self._waiting.popleft()[1] is not None
            self._frames -= has_frame
            self.lost += cause is not None
            self.written += cause is None
            if cause or (has_frame and self.is_idle):
                self.cause = cause
            self._changed.notify_all()

    def _write(self, item: tuple[Entry, Snapshot | None] | None) -> str | None:
        """Opens the folder if need be, and writes. Returns why that failed."""
        try:
            if self._folder and not self._folder.is_held:
                self._folder.close()
                self._folder = None
            self._folder = self._folder or LogFolder(self._path.expanduser(), self._most_bytes)
            if item:
                self._folder.add(item[0].event, packed(*item))
            self.size = self._folder.size
        except PickingError as error:
            return str(error)
        except OSError as error:
            return f"{error.strerror}; check that it is a folder that may be written to, with room"
        except Exception as error:  # whatever went wrong, it costs this entry alone
            return f"unforeseen error: {error!r}"
        return None
