"""Tables for the terminal."""

from collections.abc import Iterable, Sequence


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, digits: int = 3) -> str:
    """Columns of numbers are set flush right, and None shows as a dash."""

    def text(cell: object) -> str:
        return (
            "-" if cell is None else f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell)
        )

    columns = []
    for column in zip(header, *rows, strict=True):
        cells = [text(cell) for cell in column]
        align = str.ljust if all(isinstance(cell, str) for cell in column) else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
