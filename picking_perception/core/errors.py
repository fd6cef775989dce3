"""Errors whose message is meant for the user: one line with the cause and, if known, the cure."""

import difflib
from collections.abc import Iterable

FAILURE_STATUS = 2


class PickingError(Exception):
    """Base of every expected failure. Commands print it and exit with status 2."""


class InputError(PickingError):
    """An image, recording, label file or argument cannot be used."""


class SettingsError(PickingError):
    """A setting is unknown, or its value is not allowed."""


class ModelError(PickingError):
    """A model is missing, damaged or not understood."""


class InferenceError(PickingError):
    """A runtime cannot run the model, or gives wrong results."""


class TransformError(PickingError):
    """Two coordinate frames cannot be related at a given time."""


def nearest_name(name: str, known: Iterable[str]) -> str:
    """What a message offers in place of a misspelt name."""
    spellings = {other.lower(): other for other in known}
    return spellings[difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0)[0]]
