"""What takes long to make, kept on disk. A file that is damaged or unreadable counts as absent."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from picking_perception.core.errors import InputError
from picking_perception.core.files import whole_file

_FORMAT = 1
_DIGEST_BYTES = hashlib.sha256().digest_size
_NAME_LENGTH = 32
_MOST_PREPARED_BYTES = 256 << 20
CURE = "set XDG_CACHE_HOME to a writable folder"


def cache_folder() -> Path:
    # Unlike Path.home(), this does not raise for a container's user who has no home.
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path("/nonexistent" if base.startswith("~/") else base, "picking_perception")


def name_for(data: bytes, *facts: object) -> str:
    digest = hashlib.sha256(data)
    digest.update("".join(f"\0{fact}" for fact in facts).encode())
    return digest.hexdigest()[:_NAME_LENGTH]


@cache
def code_version() -> str:
    """Changes with the code that prepares networks, so that nothing stale outlives an update."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return name_for(b"".join(map(Path.read_bytes, sources)), _FORMAT)


@dataclass(frozen=True)
class CachedFile:
    """Its SHA-256, then its content. A runtime may crash on a damaged one."""

    path: Path

    def read(self) -> bytes | None:
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else None

    def write(self, content: bytes) -> str | None:
        """Returns why it could not be written."""
        try:
            with whole_file(self.path) as partial:
                partial.write_bytes(hashlib.sha256(content).digest() + content)
        except (OSError, InputError) as error:
            return str(error)
        return None

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()


class Prepared(CachedFile):
    """A form of a network that takes under a second to make again. Old ones make room."""

    @classmethod
    def of(cls, source: bytes, *facts: object) -> "Prepared":
        return cls(cache_folder() / "prepared" / name_for(source, code_version(), *facts))

    def read(self) -> bytes | None:
        with suppress(OSError):
            os.utime(self.path)  # It is in use.
        return super().read()

    def write(self, content: bytes) -> str | None:
        with suppress(OSError):  # Another process may be making room too.
            room = _MOST_PREPARED_BYTES - len(content)
            files = {path: path.stat() for path in self.path.parent.iterdir()}
            for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
                if (room := room - files[path].st_size) < 0:
                    CachedFile(path).remove()
        return super().write(content)

    def or_made_by(self, make: Callable[[], bytes]) -> bytes:
        if (content := self.read()) is None:
            self.write(content := make())  # A failure costs only time, and `doctor` tells of it.
        return content


def why_unwritable() -> str | None:
    probe = Prepared.of(b"")
    fault = probe.write(b"")
    probe.remove()
    return fault
