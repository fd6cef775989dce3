"""MCAP files (mcap.dev/spec), including those that were cut off or damaged.

rosbags refuses a file that lacks its footer, and the mcap library gives up at the first damaged
chunk, so the container is walked here. Messages are views of the chunk that holds them.
"""

import heapq
import itertools
import os
import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import lz4.frame

from picking_perception.core.errors import InputError
from picking_perception.sources.bags.storage import MAX_BLOCK_BYTES, Record, Warn, zstd

MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _MESSAGE_INDEX, _CHUNK_INDEX = range(3, 9)
_OPCODE_AND_LENGTH = struct.Struct("<BQ")
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # Channel, log time.
_CHUNK_HEAD = struct.Struct("<Q8xQI")  # First log time, unpacked size, checksum.
_FOOTER = struct.Struct("<Q12x8s")  # Offset of the summary, magic.
_DAMAGE = (struct.error, ValueError, RuntimeError, EOFError, zstd.ZstdError)


class _Block(NamedTuple):
    """A chunk, or a message outside any chunk. The offset and length are of its content."""

    first_ns: int
    offset: int
    length: int
    channels: frozenset[int]
    """Empty where the file does not say."""
    is_chunk: bool = True


class McapStorage:
    def __init__(self, path: Path, warn: Warn) -> None:
        self.types: dict[str, str] = {}
        self._name, self._warn = path.name, warn
        self._file = path.open("rb", buffering=0)
        self._size = path.stat().st_size
        self._schemas: dict[int, str] = {}
        self._topics: dict[int, str] = {}
        self._blocks: list[_Block] = []
        self._damaged: set[int] = set()
        try:
            self._read_summary()
        except _DAMAGE:
            warn(f"{path.name} was cut off or not closed: it is read as far as it is whole")
            self._blocks.clear()
        if not (self._blocks and self._topics and self._schemas):
            self._scan()
        self._blocks.sort(key=lambda block: (block.first_ns, block.offset))

    def close(self) -> None:
        self._file.close()

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        wanted = {channel for channel, topic in self._topics.items() if topic in topics}
        # Chunks may overlap in time, so a message is held until no unread chunk starts earlier.
        held: list[tuple[int, int, int, Record]] = []
        order = itertools.count()
        for block in self._blocks:
            if block.channels and not block.channels & wanted:
                continue
            while held and held[0][:2] < (block.first_ns, block.offset):
                yield heapq.heappop(held)[-1]
            for channel, log_ns, data in self._messages(block):
                if channel in wanted:
                    record = Record(log_ns, self._topics[channel], data)
                    heapq.heappush(held, (log_ns, block.offset, next(order), record))
        yield from (entry[-1] for entry in sorted(held))

    def _read(self, offset: int, length: int) -> memoryview:
        if length > MAX_BLOCK_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BLOCK_BYTES >> 20} MiB")
        return memoryview(os.pread(self._file.fileno(), length, offset))

    def _walk(self, offset: int) -> Iterator[tuple[int, int, int]]:
        """The opcode, content offset and length of each record, the last one perhaps cut short."""
        while offset + _OPCODE_AND_LENGTH.size <= self._size:
            opcode, length = _OPCODE_AND_LENGTH.unpack(self._read(offset, _OPCODE_AND_LENGTH.size))
            if not opcode:  # Space that was reserved but never written.
                return
            offset += _OPCODE_AND_LENGTH.size
            yield opcode, offset, min(length, self._size - offset)
            offset += length

    def _read_summary(self) -> None:
        start, magic = _FOOTER.unpack(self._read(max(self._size - _FOOTER.size, 0), _FOOTER.size))
        if magic != MAGIC:
            raise EOFError
        for opcode, offset, length in self._walk(start) if start else ():
            content = self._read(offset, length)
            self._learn(opcode, content)
            if opcode == _CHUNK_INDEX:
                first_ns, chunk, size, table = struct.unpack_from("<Q8xQQI", content)
                channels = frozenset(c for (c,) in struct.iter_unpack("<H8x", content[36:][:table]))
                head = _OPCODE_AND_LENGTH.size
                self._blocks.append(_Block(first_ns, chunk + head, size - head, channels))

    def _scan(self) -> None:
        """Finds the blocks without a summary. Only chunks that may define a topic are unpacked."""
        self._blocks.clear()
        for opcode, offset, length in self._walk(len(MAGIC)):
            try:
                if opcode == _MESSAGE:
                    channel, log_ns = _MESSAGE_HEAD.unpack(self._read(offset, _MESSAGE_HEAD.size))
                    self._blocks.append(_Block(log_ns, offset, length, frozenset([channel]), False))
                elif opcode == _CHUNK:
                    first_ns, _, _ = _CHUNK_HEAD.unpack(self._read(offset, _CHUNK_HEAD.size))
                    channels = frozenset(channel for channel, _ in self._indexed(offset + length))
                    self._blocks.append(_Block(first_ns, offset, length, channels))
                    known = {key for key, topic in self._topics.items() if self.types[topic]}
                    if not (channels and channels <= known):
                        self._messages(self._blocks[-1])
                elif opcode in (_SCHEMA, _CHANNEL):
                    self._learn(opcode, self._read(offset, length))
            except _DAMAGE:
                break
        if self._blocks and self._blocks[-1].is_chunk:  # The cut may have taken part of its index.
            self._blocks[-1] = self._blocks[-1]._replace(channels=frozenset())
        if not self._topics:
            self.close()
            raise InputError(f"{self._name} is empty or damaged: it names no topic")

    def _learn(self, opcode: int, content: memoryview) -> None:
        if opcode == _SCHEMA:
            (schema,) = struct.unpack_from("<H", content)
            self._schemas[schema] = _text(content[2:])
        elif opcode == _CHANNEL:
            channel, schema = struct.unpack_from("<HH", content)
            self._topics[channel] = _text(content[4:])
            self.types[self._topics[channel]] = self._schemas.get(schema, "")

    def _indexed(self, offset: int) -> Iterator[tuple[int, int]]:
        """The channel and log time of each message of the chunk that ends at the offset."""
        for opcode, start, length in self._walk(offset):
            if opcode != _MESSAGE_INDEX or length < 6 or (length - 6) % 16:
                return
            content = self._read(start, length)
            channel = int.from_bytes(content[:2], "little")
            yield from ((channel, log_ns) for (log_ns,) in struct.iter_unpack("<Q8x", content[6:]))

    def _messages(self, block: _Block) -> list[tuple[int, int, bytes | memoryview]]:
        messages: list[tuple[int, int, bytes | memoryview]] = []
        try:
            content = self._read(block.offset, block.length)
            for opcode, inner in _unpack(content) if block.is_chunk else [(_MESSAGE, content)]:
                self._learn(opcode, inner)
                if opcode == _MESSAGE:
                    channel, log_ns = _MESSAGE_HEAD.unpack_from(inner)
                    messages.append((channel, log_ns, inner[_MESSAGE_HEAD.size :]))
        except _DAMAGE as error:
            if block.offset not in self._damaged:
                self._damaged.add(block.offset)
                self._warn(f"{self._name}: the chunk at byte {block.offset} is damaged ({error})")
            return [(*entry, b"") for entry in self._indexed(block.offset + block.length)]
        return messages


def _text(content: memoryview) -> str:
    (length,) = struct.unpack_from("<I", content)
    return str(content[4 : 4 + length], "utf-8")


def _unpack(chunk: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The opcode and content of each whole record in a chunk."""
    _, size, checksum = _CHUNK_HEAD.unpack_from(chunk)
    compression = _text(chunk[_CHUNK_HEAD.size :])
    start = _CHUNK_HEAD.size + 4 + len(compression) + 8
    data, is_cut = chunk[start:], len(chunk) - start < struct.unpack_from("<Q", chunk, start - 8)[0]
    if size > MAX_BLOCK_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BLOCK_BYTES >> 20} MiB")
    if compression == "zstd":
        data = memoryview(zstd.ZstdDecompressor().decompress(data, size))
    elif compression == "lz4":
        data = memoryview(lz4.frame.LZ4FrameDecompressor().decompress(data, size))
    elif compression:
        raise ValueError(f"its compression {compression!r} is unknown")
    if not is_cut and (len(data) != size or (checksum and zlib.crc32(data) != checksum)):
        raise ValueError("its size or checksum is wrong")
    offset = 0
    while offset + _OPCODE_AND_LENGTH.size <= len(data):
        opcode, length = _OPCODE_AND_LENGTH.unpack_from(data, offset)
        offset += _OPCODE_AND_LENGTH.size + length
        if not opcode or offset > len(data):
            break
        yield opcode, data[offset - length : offset]
    if offset != len(data) and not is_cut:
        raise ValueError("its records do not fill it")
