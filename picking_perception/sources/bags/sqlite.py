"""rosbag2's SQLite files, including those that were cut off or damaged."""

import sqlite3
from array import array
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from picking_perception.core.errors import InputError
from picking_perception.sources.bags.storage import Record, Warn

MAGIC = b"SQLite format 3"


class SqliteStorage:
    def __init__(self, path: Path, warn: Warn) -> None:
        # After a power loss the newest messages are still in the write-ahead log.
        log = Path(f"{path}-wal")
        mode = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
        try:
            uri = f"{path.resolve().as_uri()}?{mode}"
            self._database = sqlite3.connect(uri, uri=True, check_same_thread=False)
            # Without this, SQLite refuses a file that is shorter than its header says.
            self._database.execute("PRAGMA writable_schema = ON")
            topics = self._database.execute("SELECT id, name, type FROM topics").fetchall()
        except sqlite3.Error as error:
            raise InputError(f"{path.name} is damaged, or is no ROS bag: {error}") from None
        self._topics = {key: name for key, name, _ in topics}
        self.types: dict[str, str] = {name: kind for _, name, kind in topics}
        # The table is walked in its own order, as the index of times may be lost.
        rows = array("q")
        try:
            for row in self._database.execute("SELECT timestamp, id, topic_id FROM messages"):
                rows.extend(row)
        except (sqlite3.Error, TypeError):
            warn(f"{path.name} was cut off or damaged: it is read as far as it is whole")
        index = np.array(rows[: len(rows) // 3 * 3], np.int64).reshape(-1, 3)
        self._index = index[np.argsort(index[:, 0], kind="stable")]

    def close(self) -> None:
        self._database.close()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        wanted = [key for key, name in self._topics.items() if name in topics]
        for row in self._index[np.isin(self._index[:, 2], wanted)]:
            log_ns, key, topic = row.tolist()
            try:
                query = "SELECT CAST(data AS BLOB) FROM messages WHERE id = ?"
                (data,) = self._database.execute(query, (key,)).fetchone() or (b"",)
            except sqlite3.Error:
                data = b""
            yield Record(log_ns, self._topics[topic], data or b"")
