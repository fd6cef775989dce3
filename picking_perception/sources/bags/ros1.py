"""ROS 1 bag files."""

import struct
from collections.abc import Collection, Iterator
from pathlib import Path

from rosbags.rosbag1 import Reader, ReaderError

from picking_perception.core.errors import InputError
from picking_perception.sources.bags.storage import Record, Warn

MAGIC = b"#ROSBAG"
# The library lets its decompressors' errors and its own assertions through.
_DAMAGE = (
    ReaderError,
    OSError,
    RuntimeError,
    ValueError,
    EOFError,
    LookupError,
    AssertionError,
    struct.error,
)


class Ros1Storage:
    def __init__(self, path: Path, warn: Warn) -> None:
        self._name, self._warn = path.name, warn
        self._reader = Reader(path)
        try:
            self._reader.open()
        except _DAMAGE as error:
            raise InputError(
                f"{path.name} cannot be read ({error}): if it was cut off, run `rosbag reindex`"
            ) from None
        self.types = {link.topic: link.msgtype for link in self._reader.connections}

    def close(self) -> None:
        self._reader.close()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        wanted = [link for link in self._reader.connections if link.topic in topics]
        try:
            for link, log_ns, data in self._reader.messages(wanted) if wanted else ():
                yield Record(log_ns, link.topic, data)
        except _DAMAGE as error:
            self._warn(f"{self._name} is damaged ({error}): it is read as far as it is whole")
