"""RGB-D frames in, 3D pick targets out. See docs/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from picking_perception.api.perceiver import Perceiver
    from picking_perception.api.result import Claim, Result, Target
    from picking_perception.core.errors import PickingError

__all__ = ["Claim", "Perceiver", "PickingError", "Result", "Target"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` does not wait for NumPy and OpenCV."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.api.perceiver"), name)
