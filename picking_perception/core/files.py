"""Listing input files, and writing outputs that are whole or absent."""

import errno
import os
import re
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from picking_perception.core.errors import InputError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SIGNATURE = b"made by picking_perception\xff\xd9"
OWN_MARK = struct.pack(">I4s", 8 + len(_SIGNATURE), b"free") + _SIGNATURE
"""Ends each picture and video that is a result. It is a box of padding to an MP4 reader, ends as
a JPEG does, and lies beyond what any image reader looks at."""


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder) / path.name
        try:
            yield partial
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise InputError(f"{path} was not written: {error.strerror}; make room") from error
        partial.replace(path)


def is_own_result(path: Path) -> bool:
    """Whether it is a picture or a video that an earlier run wrote, wherever it lies by now."""
    if not path.is_file() or not os.access(path, os.R_OK) or path.stat().st_size < len(OWN_MARK):
        return False
    with path.open("rb") as file:
        file.seek(-len(OWN_MARK), os.SEEK_END)
        return file.read() == OWN_MARK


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


def natural_order(path: Path) -> list[str | Decimal]:
    """A sort key that puts `frame2` before `frame10`."""
    parts = re.split(r"(\d+\.\d+|\d+)", path.name)
    return [Decimal(part) if place % 2 else part for place, part in enumerate(parts)]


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
