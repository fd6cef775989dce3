"""Listing input files, and writing outputs that are whole or absent."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from picking_perception.core.errors import InputError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder) / path.name
        yield partial
        partial.replace(path)


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Call it before any work is done."""
    read = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in read:
            raise InputError(f"{path} is an input, and is never overwritten: write elsewhere")
        if path.is_dir():
            raise InputError(f"{path} is a folder: name a file to write")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a device or a pipe: name a file to write")


def files_below(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """All but hidden files. Unlike rglob it follows linked folders, as data sets often have."""
    seen = set() if seen is None else seen
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in seen:
            yield from files_below(path, seen)
