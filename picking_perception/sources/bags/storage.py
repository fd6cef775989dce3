"""What every kind of bag file offers."""

import sys
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple, Protocol, TypeAlias

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["BAG_SUFFIXES", "MAX_BLOCK_BYTES", "Record", "Storage", "Warn", "zstd"]

BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".zstd")
MAX_BLOCK_BYTES = 2**30
"""The most that one chunk or message may hold, unpacked."""

Warn: TypeAlias = Callable[[str], None]


class Record(NamedTuple):
    """A serialised message. Its data is empty where it is known to be there but cannot be read."""

    log_ns: int
    topic: str
    data: bytes | memoryview


class Storage(Protocol):
    types: dict[str, str]
    """The message type of each topic."""

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The topics' messages in the order of their logging."""

    def close(self) -> None: ...
