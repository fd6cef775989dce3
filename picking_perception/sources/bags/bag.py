"""A bag of any form as one stream of messages."""

import re
import shutil
import struct
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from itertools import islice
from pathlib import Path

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from picking_perception.core.errors import InputError
from picking_perception.core.files import natural_order
from picking_perception.sources.bags import mcap, ros1, sqlite
from picking_perception.sources.bags.storage import MAX_BLOCK_BYTES, Record, Storage, Warn, zstd
from picking_perception.sources.decoding import Message

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_BAG_FILE = re.compile(r"([^.].*?)(_\d+)?\.(mcap|db3|bag)(\.zstd)?")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_SAMPLES = {**dict.fromkeys(IMAGE_TYPES, 1), INFO_TYPE: 1, **dict.fromkeys(TF_TYPES, 1000)}


def bag_files(path: Path) -> list[Path]:
    """The file itself, or the parts of the bag in a folder, in order."""
    if not path.is_dir():
        return [path]
    matches = [match for file in path.iterdir() if (match := _BAG_FILE.fullmatch(file.name))]
    names = {match[0] for match in matches}
    if len({match[1] for match in matches}) > 1 and not (path / "metadata.yaml").exists():
        raise InputError(f"{path} holds several bags ({', '.join(sorted(names))}): name one")
    # Compression that was interrupted leaves both forms, and only the plain one is whole.
    whole = (name for name in names if not name.endswith(".zstd") or name[:-5] not in names)
    return sorted((path / name for name in whole), key=natural_order)


class Bag:
    """Needs no metadata.yaml, which is the first thing that a power loss costs."""

    def __init__(self, files: list[Path], warn: Warn) -> None:
        self.types: dict[str, str] = {}
        self.first: dict[str, list[Message]] = {}
        """The first image or calibration of each such topic, and the static transforms."""
        self._warn = warn
        self._resources = ExitStack()
        self._current: tuple[Path, Storage] | None = None
        self._files: list[Path] = []
        for file in files:
            try:
                self._survey(self._storage(file))
                self._files.append(file)
            except InputError as error:
                if len(files) == 1:
                    self.close()
                    raise
                warn(str(error))
        numbers = [int(m[2][1:]) for f in files if (m := _BAG_FILE.fullmatch(f.name)) and m[2]]
        if numbers and max(numbers) - min(numbers) >= len(numbers):
            warn("a part of the split bag is missing: the numbers of its files have a gap")

    def close(self) -> None:
        self._resources.close()
        self._current = None

    def messages(self, topics: Collection[str]) -> Iterator[tuple[int, str, Message | None]]:
        """The log time, topic and content of each message. A damaged one is None."""
        for file in self._files:
            storage = self._storage(file)
            for record in storage.records(topics):
                yield record.log_ns, record.topic, _parse(record, storage)

    def _survey(self, storage: Storage) -> None:
        self.types.update(storage.types)
        for topic, kind in list(storage.types.items()):
            if kind in _SAMPLES and not (kind in TF_TYPES and not is_static(topic)):
                known = self.first.setdefault(topic, [])
                parsed = (_parse(record, storage) for record in storage.records([topic]))
                known += islice(filter(None, parsed), _SAMPLES[kind] - len(known))

    def _storage(self, file: Path) -> Storage:
        """One file is open at a time, so that only one is ever unpacked on disk."""
        if self._current is None or self._current[0] != file:
            self.close()
            storage = self._open(file)
            self._resources.callback(storage.close)
            self._current = file, storage
        return self._current[1]

    def _open(self, file: Path) -> Storage:
        with file.open("rb") as stream:
            start = stream.read(16)
        if start.startswith(_ZSTD_MAGIC):
            return self._open(self._unpacked(file))
        if start.startswith(mcap.MAGIC):
            return mcap.McapStorage(file, self._warn)
        if start.startswith(sqlite.MAGIC):
            return sqlite.SqliteStorage(file, self._warn)
        if start.startswith(ros1.MAGIC):
            return ros1.Ros1Storage(file, self._warn)
        raise InputError(f"{file} is {'no MCAP, SQLite or ROS 1 bag' if start else 'empty'}")

    def _unpacked(self, file: Path) -> Path:
        plain = Path(self._resources.enter_context(tempfile.TemporaryDirectory())) / file.stem
        # What a cut or damaged stream yields is a cut bag, which its reader reports.
        with (
            zstd.open(file) as source,
            plain.open("wb") as copy,
            suppress(EOFError, zstd.ZstdError),
        ):
            shutil.copyfileobj(source, copy)
        return plain


def is_static(tf_topic: str) -> bool:
    return tf_topic.endswith("tf_static")


def _parse(record: Record, storage: Storage) -> Message | None:
    kind, data = storage.types[record.topic], memoryview(record.data)
    try:
        if isinstance(storage, ros1.Ros1Storage):
            return _ros1_types().deserialize_ros1(data, kind)
        if data[:4] == _ZSTD_MAGIC:
            data = memoryview(zstd.ZstdDecompressor().decompress(data, MAX_BLOCK_BYTES))
        return ros2_types().deserialize_cdr(data, kind)
    except (SerdeError, zstd.ZstdError, struct.error, AssertionError, IndexError, ValueError):
        return None


@cache
def ros2_types() -> Typestore:
    """The messages that are read here are the same in every distribution."""
    return get_typestore(Stores.ROS2_JAZZY)


@cache
def _ros1_types() -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC)
    for kind in TF_TYPES:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", kind))
    return store
