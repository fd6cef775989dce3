"""Tracks that are out of play: kept by place for the way back, and for the count."""

from collections import deque

import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints

_CELL = 1.0
_CORNERS = 0.15 * np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
MOST_TRACKS = 100_000
"""Of sleeping tracks, and of finished ones. Past it, the oldest are kept as a number only."""


def _cells(points: Floats) -> Ints:
    """One number for each cube of space."""
    cubes = np.floor(points / _CELL).astype(np.int64) & (1 << 20) - 1
    return np.asarray(cubes @ np.array([1, 1 << 20, 1 << 40]))


def cells_near(points: Floats) -> set[int]:
    return set(_cells(points[:, None] + _CORNERS).ravel().tolist())


def in_cells(points: Floats, cells: set[int]) -> Bools:
    return np.array([cell in cells for cell in _cells(points).tolist()], dtype=bool)


class Memory:
    def __init__(self) -> None:
        self.unlisted = 0
        """Counted fruit whose details were let go."""
        self._sleeping: dict[int, Array] = {}
        self._finished: deque[Array] = deque()
        self._sleeping_count = self._finished_count = 0

    def store(self, tracks: Array) -> None:
        cells = _cells(tracks["center"])
        for cell in set(cells.tolist()):
            kept = self._sleeping.pop(cell, tracks[:0])
            self._sleeping[cell] = np.concatenate([kept, tracks[cells == cell]])
        self._sleeping_count += len(tracks)
        while self._sleeping_count > MOST_TRACKS:
            oldest = self._sleeping.pop(next(iter(self._sleeping)))
            self._sleeping_count -= len(oldest)
            self.unlisted += int(oldest["counted"].sum())

    def wake(self, cells: set[int]) -> list[Array]:
        woken = [self._sleeping.pop(cell) for cell in sorted(cells) if cell in self._sleeping]
        self._sleeping_count -= sum(map(len, woken))
        return woken

    def finish(self, tracks: Array) -> None:
        """Keeps, for the count only, fruit that will not be seen again."""
        if len(tracks):
            self._finished.append(tracks)
            self._finished_count += len(tracks)
        while self._finished_count > MOST_TRACKS:
            oldest = self._finished.popleft()
            self._finished_count -= len(oldest)
            self.unlisted += len(oldest)

    def tracks(self) -> list[Array]:
        return [*self._sleeping.values(), *self._finished]
