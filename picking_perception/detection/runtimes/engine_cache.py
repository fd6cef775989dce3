"""TensorRT engines on disk. They take minutes to build, and suit only one GPU and one TensorRT."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from picking_perception.core.files import whole_file

_DIGEST_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class CachedEngine:
    path: Path

    @classmethod
    def of(cls, graph: bytes, *, gpu: str, tensorrt: str, precision: str) -> "CachedEngine":
        key = hashlib.sha256(graph + f"\0{gpu}\0{tensorrt}".encode()).hexdigest()[:32]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return cls(cache / "picking_perception" / "engines" / f"{key}-{precision}.engine")

    def read(self) -> bytes | None:
        """None if the engine is absent or damaged. TensorRT may crash on a damaged one."""
        stored = self.path.read_bytes() if self.path.exists() else b""
        digest, engine = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return engine if hashlib.sha256(engine).digest() == digest else None

    def write(self, engine: bytes) -> None:
        with whole_file(self.path) as partial:
            partial.write_bytes(hashlib.sha256(engine).digest() + engine)
