"""CSV files in which names stay text."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from picking_perception.core.files import whole_file


@contextmanager
def csv_rows(path: Path) -> Iterator[Callable[[Sequence[object]], object]]:
    """Adds a row to a UTF-8 file. Give numbers as numbers: a str is kept as text."""
    with (
        whole_file(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        yield lambda row: writer.writerow(map(_as_text, row))


def _as_text(cell: object) -> object:
    """An apostrophe stops a spreadsheet from running a name such as `=1+1.jpg` as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
