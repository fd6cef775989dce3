"""The pick log's folder: one writer, entries that are whole or absent, and a bound on its size."""

import fcntl
import os
import shutil
from collections import deque
from contextlib import ExitStack
from pathlib import Path

from picking_perception.core.errors import PickingError
from picking_perception.sources.pick_log.entries import LOCK_NAME, UNSURE, EntryName, entry_files

MEGABYTE = 10**6
_PARTIAL_NAME = ".pick_log.partial"
"""Always the same, so that no kill leaves more than one behind."""
_UNSURE_SHARE = 0.25
"""Of the bound. Past it unsure frames make room first, so an idle day costs no more attempts."""
_RESERVE, _RESERVE_SHARE = 200 * MEGABYTE, 0.05
"""The lesser of these is left free on the disk, for the robot's other programs."""


class PickLogError(PickingError):
    """An entry cannot be written."""


class _Shelf:
    """Entries of one kind, oldest first."""

    def __init__(self) -> None:
        self.entries: deque[tuple[EntryName, int]] = deque()
        self.size = 0


class LogFolder:
    """It touches no file that is not named as an entry is."""

    def __init__(self, path: Path, most_bytes: int) -> None:
        self._path, self._most_bytes = path, most_bytes
        self._attempts, self._unsure = _Shelf(), _Shelf()
        self._number = 0
        path.mkdir(parents=True, exist_ok=True)
        self._block = os.statvfs(path).f_frsize
        with ExitStack() as undo:
            # The kernel lets go of the lock however the process ends.
            self._lock = undo.enter_context((path / LOCK_NAME).open("ab"))
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PickLogError("another node writes to it; give each its own folder") from None
            (path / _PARTIAL_NAME).unlink(missing_ok=True)
            for file in entry_files(path):
                if (name := EntryName.of(file.name)) and file.is_file():
                    self._shelve(name, file.stat().st_size)
            undo.pop_all()

    @property
    def size(self) -> int:
        return self._attempts.size + self._unsure.size

    @property
    def is_held(self) -> bool:
        """Not once the folder has been moved or deleted, since the lock goes with it."""
        lock = self._path / LOCK_NAME
        return lock.exists() and os.path.samestat(lock.stat(), os.fstat(self._lock.fileno()))

    def add(self, event: str, data: bytes) -> None:
        self._make_room(self._on_disk(len(data)))
        name, partial = EntryName(self._number + 1, event), self._path / _PARTIAL_NAME
        try:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())  # Or a power cut could leave the name without the data.
            partial.replace(self._path / str(name))
        finally:
            partial.unlink(missing_ok=True)
        self._shelve(name, len(data))
        folder = os.open(self._path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def close(self) -> None:
        self._lock.close()

    def _on_disk(self, size: int) -> int:
        return size + -size % self._block

    def _shelve(self, name: EntryName, size: int) -> None:
        shelf = self._unsure if name.event == UNSURE else self._attempts
        shelf.entries.append((name, self._on_disk(size)))
        shelf.size += self._on_disk(size)
        self._number = name.number

    def _make_room(self, size: int) -> None:
        if size > self._most_bytes:
            raise PickLogError(f"one entry takes {size / MEGABYTE:.1f} MB; raise pick_log_size")
        while self.size + size > self._most_bytes:
            filled = [shelf for shelf in (self._attempts, self._unsure) if shelf.entries]
            oldest = min(filled, key=lambda shelf: shelf.entries[0])
            shelf = self._unsure if self._unsure.size > _UNSURE_SHARE * self._most_bytes else oldest
            (self._path / str(shelf.entries[0][0])).unlink(missing_ok=True)
            shelf.size -= shelf.entries.popleft()[1]
        disk = shutil.disk_usage(self._path)
        if disk.free - size < min(_RESERVE, _RESERVE_SHARE * disk.total):
            raise PickLogError(
                f"its disk has only {disk.free / MEGABYTE:.0f} MB free; make room, or move pick_log"
            )
