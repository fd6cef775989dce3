"""CSV files in which names stay text."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from picking_perception.core.files import whole_file

_OTHER_SEPARATOR = re.compile(r"[;\t]")
"""Spreadsheets in many countries split a row at these, and not at commas."""
_INNER_FORMULA = re.compile(r"([;\t\r\n])(?=[\s\"]*[=+@-])")


@contextmanager
def csv_rows(path: Path) -> Iterator[Callable[[Sequence[object]], object]]:
    """Adds a row to a UTF-8 file. Give numbers as numbers: a str is kept as text."""
    with (
        whole_file(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        plain, quoting = csv.writer(file), csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)

        def add(row: Sequence[object]) -> None:
            is_split = any(isinstance(cell, str) and _OTHER_SEPARATOR.search(cell) for cell in row)
            cells = [_as_text(cell, is_first=not place) for place, cell in enumerate(row)]
            (quoting if is_split else plain).writerow(cells)

        yield add


def _as_text(cell: object, *, is_first: bool) -> object:
    """An apostrophe stops a spreadsheet from running a name such as `=1+1.jpg` as a formula."""
    if not isinstance(cell, str):
        return cell
    # Split at semicolons, a row's quotes hold only where they open it.
    text = cell if is_first else _INNER_FORMULA.sub(r"\1'", cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
