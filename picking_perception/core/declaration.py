"""How a setting is declared, and how a value is checked against its declaration."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, get_origin

from picking_perception.core.errors import SettingsError, nearest_name

T = TypeVar("T")
Group = TypeVar("Group", bound="SettingsGroup")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Declaration:
    """One setting. `kind` is bool, int, float or str; a list setting holds several of them."""

    name: str
    kind: type
    is_list: bool
    default: Any
    help: str
    unit: str
    bounds: tuple[float, float] | None
    choices: tuple[str, ...]
    live: bool
    """Whether it may change while the node is running."""

    @property
    def allowed(self) -> str:
        """Its range or choices, and its unit, in words. Empty where it has none."""
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        span = f"from {self.bounds[0]:g} to {self.bounds[1]:g}" if self.bounds else ""
        return f"{span} {self.unit}".strip()

    def checked(self, value: object) -> Any:
        """The value in its declared type, or a SettingsError that says what is allowed."""
        if not self.is_list:
            return self._checked_item(value)
        items = value if isinstance(value, list | tuple) else [value]
        # ROS cannot carry an empty list, so [""] stands for one.
        return tuple(self._checked_item(item) for item in items if item != "")

    def parsed(self, written: object) -> Any:
        """The value that text, or a list of texts, spells in the declared type.

        The declaration decides the type, so a serial number keeps its zeros and 1e-3 is a number.
        """
        if self.is_list and isinstance(written, str):
            written = [item.strip(" '\"") for item in written.strip("[] ").split(",")]
        if isinstance(written, list):
            return self.checked([self._parsed_item(item) for item in written])
        return self.checked(self._parsed_item(written))

    def _parsed_item(self, text: object) -> object:
        if isinstance(text, str):
            with suppress(KeyError, ValueError):  # `checked` says what is wrong with the rest
                return _TRUTHS[text.lower()] if self.kind is bool else self.kind(text)
        return text

    def _checked_item(self, value: Any) -> Any:
        if self.kind is float and type(value) is int:
            value = float(value)
        is_of_kind = type(value) is self.kind
        if not is_of_kind or (self.kind is float and not math.isfinite(value)):
            raise SettingsError(f"{self.name} must be {_KINDS[self.kind]}, not {value!r}")
        is_outside = self.bounds and not self.bounds[0] <= value <= self.bounds[1]
        if is_outside or (self.choices and value not in self.choices):
            raise SettingsError(f"{self.name} must be {self.allowed}, not {value!r}")
        return value


def setting(
    default: T,
    help: str,
    *,
    unit: str = "",
    bounds: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    live: bool = False,
) -> T:
    """Declares a field of a SettingsGroup: a bool, int, float, str, or a tuple of one of them."""
    facts = {"help": help, "unit": unit, "bounds": bounds, "choices": choices, "live": live}
    return dataclasses.field(default=default, metadata=facts)


@dataclass(frozen=True, kw_only=True)
class SettingsGroup:
    """Settings that are checked on construction. Extend `__post_init__` for rules across fields."""

    def __post_init__(self) -> None:
        for declared in self.declarations():
            object.__setattr__(self, declared.name, declared.checked(getattr(self, declared.name)))

    @classmethod
    def declarations(cls) -> Iterator[Declaration]:
        for field in dataclasses.fields(cls):
            is_list = get_origin(field.type) is tuple
            kind: Any = get_args(field.type)[0] if is_list else field.type
            yield Declaration(field.name, kind, is_list, field.default, **field.metadata)

    @classmethod
    def declaration(cls, name: str) -> Declaration:
        """The setting of that name, or a SettingsError that offers the nearest right name."""
        known = {declared.name: declared for declared in cls.declarations()}
        if name not in known:
            nearest = nearest_name(name, known)
            raise SettingsError(f"there is no setting {name!r}; the nearest is {nearest!r}")
        return known[name]

    def updated(self: Group, values: Mapping[str, object]) -> Group:
        """A copy with all of the values changed, or a SettingsError and none of them."""
        changes: dict[str, Any] = {self.declaration(name).name: values[name] for name in values}
        return dataclasses.replace(self, **changes)
