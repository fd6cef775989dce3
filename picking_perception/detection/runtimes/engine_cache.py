"""TensorRT engines on disk. They take minutes to build, and suit only one GPU and one TensorRT."""

from pathlib import Path

from picking_perception.detection.runtimes.cache import (
    CachedFile,
    cache_folder,
    code_version,
    name_for,
)

_FAILED = ".failed"


class CachedEngine(CachedFile):
    @classmethod
    def of(cls, graph: bytes, *, gpu: str, tensorrt: str, precision: str) -> "CachedEngine":
        return cls(_folder() / f"{name_for(graph, gpu, tensorrt)}-{precision}.engine")

    def failure(self, driver: str) -> CachedFile:
        """Holds why it could not be built. Another driver, or an update of ours, tries anew."""
        return CachedFile(
            self.path.with_suffix(f".{name_for(b'', driver, code_version())}{_FAILED}")
        )


def forget_failed_builds() -> None:
    for path in _folder().glob(f"*{_FAILED}"):
        CachedFile(path).remove()


def _folder() -> Path:
    return cache_folder() / "engines"
