"""What a set of labels says of itself, which goes into the card of a model that learns from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_LICENCE_STEMS = ("license", "licence", "copying")


@dataclass(frozen=True, kw_only=True)
class About:
    """Each field is empty where the labels do not state it."""

    credit: str = ""
    licence: str = ""
    shape: Literal["sphere", "pear", "cluster"] | None = None
    diameter_range: tuple[float, ...] = ()
    """The crop's smallest and largest width, in metres."""

    @classmethod
    def of_all(cls, parts: Sequence["About"]) -> "About":
        """Every licence binds, and the range spans all that were measured."""
        widths = [width for part in parts for width in part.diameter_range]
        return cls(
            credit=listed(part.credit for part in parts),
            licence=listed(part.licence for part in parts),
            shape=next((part.shape for part in parts if part.shape), None),
            diameter_range=(min(widths), max(widths)) if widths else (),
        )


def listed(texts: Iterable[object]) -> str:
    """Each distinct text once."""
    return "; ".join(dict.fromkeys(filter(None, (str(text or "").strip() for text in texts))))


def licence_file_in(folder: Path) -> About:
    """A licence's text opens with its title."""
    files = [p for p in sorted(folder.iterdir()) if p.stem.lower() in _LICENCE_STEMS]
    texts = (path.read_text("utf-8-sig", errors="replace") for path in files if path.is_file())
    return About(licence=listed(text.strip().partition("\n")[0] for text in texts))
