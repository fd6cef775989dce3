"""Reading the JSON, YAML, XML and text files that people give, with errors in their own terms."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from picking_perception.core.errors import InputError

_SHOWN = 60
"""Characters of a wrong value that a message repeats."""


class TextLoader(yaml.BaseLoader):
    """Leaves every value as text (a class may be called "no"), and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats {key.value!r}")
            seen.add(key.value)
        return mapping


@contextmanager
def reading(place: Path | str) -> Iterator[None]:
    """Whatever is wrong with a file, or with a part of one, becomes one message that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    except (
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        AttributeError,
        RecursionError,
        ElementTree.ParseError,
        yaml.YAMLError,
    ) as error:
        raise InputError(f"{place}: {in_plain_words(error)}") from error


def in_plain_words(error: Exception) -> str:
    """What a parser's error means, as the end of a sentence about the file."""
    cure = "mend it there, or save it again from the tool that made it"
    if isinstance(error, UnicodeError | yaml.reader.ReaderError):
        return "is not UTF-8 text; save it as UTF-8"
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON at line {error.lineno}, column {error.colno}; {cure}"
    if isinstance(error, ElementTree.ParseError):
        return f"is not valid XML at line {error.position[0]}; {cure}"
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        line = error.problem_mark.line + 1
        return f"is not valid YAML at line {line} (check its spaces, quotes and brackets); {cure}"
    if isinstance(error, yaml.YAMLError):
        return str(error)
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return "is not laid out as its format says; save it again from the tool that made it"


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_xml(path: Path) -> ElementTree.Element:
    return ElementTree.fromstring(path.read_text("utf-8-sig").strip())


def text_lines(path: Path) -> list[str]:
    with reading(path):
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines()]


def numbers(value: Any, field: str, *counts: int) -> list[float]:
    """The numbers in a field, however its lists are nested. There must be one of `counts`."""
    if isinstance(value, list | tuple):
        found = [number for item in value for number in numbers(item, field)]
    else:
        try:
            found = [float(value)]
        except (TypeError, ValueError):
            found = [math.nan]
        if not math.isfinite(found[0]):
            raise InputError(f"{field} must hold numbers such as 0.5, not {repr(value)[:_SHOWN]}")
    if counts and len(found) not in counts:
        raise InputError(f"{field} has {len(found)} numbers, not {' or '.join(map(str, counts))}")
    return found


def number(value: Any, field: str) -> float:
    return numbers(value, field, 1)[0]


def is_set(flag: Any) -> bool:
    """Whether a flag is on, whether it was written as a number, a truth value or text."""
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")
