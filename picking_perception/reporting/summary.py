"""What a whole recording held: the object that `replay --summary` writes."""

from collections import Counter

import numpy as np

from picking_perception.core.reasons import Status
from picking_perception.core.targets import Census
from picking_perception.reporting.records import Record, plain


def summary_record(frames: int, census: Census, frame_id: str | None) -> Record:
    """Distinct fruit, their sizes and their places in the coordinate frame `frame_id`."""
    counts = Counter(census.statuses)
    columns = census.ids.tolist(), plain(census.centers, 6), plain(census.diameters, 6)
    return {
        "frames": frames,
        "fruit_count": census.count,
        "frame_id": frame_id,
        "statuses": {status.value: counts[status] for status in Status if counts[status]},
        "diameter": size_statistics(census),
        "unlisted": census.unlisted,
        "fruit": [
            {"id": fruit_id, "center": center, "diameter": diameter, "status": status.value}
            for fruit_id, center, diameter, status in zip(*columns, census.statuses, strict=True)
        ],
    }


def size_statistics(census: Census) -> dict[str, float] | None:
    diameters = census.diameters[np.isfinite(census.diameters)]
    if not len(diameters):
        return None
    values = np.array([diameters.mean(), *np.percentile(diameters, (0, 10, 50, 90, 100))])
    return dict(zip(("mean", "min", "p10", "median", "p90", "max"), plain(values, 6), strict=True))
