"""Which images a model has learnt from, kept in its folder so that none is scored unawares.

An image is known by a digest of its file, which survives a move and tells nothing of the photo.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from picking_perception.core.documents import read_json, reading
from picking_perception.core.errors import InputError

TRAINED_ON_FILE = "trained-on.json"
_FORMAT = 1
_DIGEST_BYTES = 8


def digest(file: Path) -> str:
    return hashlib.blake2b(file.read_bytes(), digest_size=_DIGEST_BYTES).hexdigest()


def write_trained_on(digests: Iterable[str], folder: Path) -> None:
    content = {"format": _FORMAT, "images": sorted(set(digests))}
    (folder / TRAINED_ON_FILE).write_text(json.dumps(content) + "\n")


def read_trained_on(folder: Path | None) -> set[str]:
    """Empty for a model that keeps no such list."""
    if folder is None or not (path := folder / TRAINED_ON_FILE).exists():
        return set()
    with reading(path):
        content = read_json(path)
        if content["format"] != _FORMAT:
            raise InputError(
                f"its format is {content['format']!r}, and this release reads {_FORMAT}: upgrade"
            )
        return set(content["images"])
