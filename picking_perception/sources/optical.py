"""Whether images are stamped in an optical frame: z ahead, x right and y down (REP 103)."""

import numpy as np

from picking_perception.core.errors import TransformError
from picking_perception.sources.transforms import TransformBuffer

_ALIGNED = 0.85
"""The cosine within which two axes count as the same, about 30 degrees."""
_UPWARD, _LEVEL = 0.5, 0.3


def axes_fault(transforms: TransformBuffer, frame_id: str, stamp_ns: int) -> str | None:
    """A frame that is named optical is believed. Any other is held against the rest of /tf."""
    if "optical" in frame_id.lower():
        return None
    cure = "stamp the images in the camera's optical frame, whose z looks ahead"
    try:
        for child in transforms.children_of(frame_id):
            is_optical = "optical" in child.lower()
            if is_optical and transforms.lookup(frame_id, child, stamp_ns)[0, 2] > _ALIGNED:
                return f"the images are stamped in {frame_id!r}, whose x looks ahead: use {child!r}"
        root = transforms.root_of(frame_id)
        if root is None or "optical" in root.lower():
            return None
        _, y_up, z_up = transforms.lookup(root, frame_id, stamp_ns)[2, :3]
    except TransformError:
        return None  # Where a transform is needed, its absence is a fault of its own.
    looks_up = root != frame_id and z_up > _UPWARD and np.abs(y_up) < _LEVEL
    if looks_up or (frame_id.endswith("link") and y_up > -_UPWARD):
        return (
            f"the images are stamped in {frame_id!r}, which does not lie like an optical frame: "
            f"{cure}, and which has 'optical' in its name"
        )
    return None
