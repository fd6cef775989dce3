"""CSV files in which names stay text."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from picking_perception.files import whole_file


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes UTF-8, whole or not at all. Give numbers as numbers: every str is kept as text."""
    with (
        whole_file(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """An apostrophe stops a spreadsheet from running a name such as `=1+1.jpg` as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
