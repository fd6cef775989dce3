"""What a whole recording held: the object that `replay --summary` writes."""

from collections import Counter
from itertools import pairwise

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.reasons import Status
from picking_perception.reporting.count import Count
from picking_perception.reporting.records import Record, plain


def summary_record(frames: int, count: Count, frame_id: str | None) -> Record:
    """The near row's fruit, their sizes and their places in the coordinate frame `frame_id`."""
    fruit, statuses = count.fruit, Counter(count.fruit.statuses)
    bounds = pairwise([None, *count.grade_edges.tolist(), None])
    columns = {
        "id": fruit.ids.tolist(),
        "center": plain(fruit.centers, 6),
        "diameter": plain(fruit.diameters, 6),
        "status": [status.value for status in fruit.statuses],
        "label": count.labels,
        "sized": count.is_sized.tolist(),
        "frame": count.frames.tolist(),
    }
    return {
        "frames": frames,
        "fruit_count": fruit.count,
        "merged": count.is_merged,
        "notes": list(count.notes),
        "row_distance": count.row_distance,
        "left_out": count.left_out,
        "frame_id": frame_id,
        "statuses": {status.value: statuses[status] for status in Status if statuses[status]},
        "sized": len(count.sizes),
        "diameter": size_statistics(count.sizes),
        "grades": [
            {"min": low, "max": high, "count": number}
            for (low, high), number in zip(bounds, count.graded(count.sizes), strict=True)
        ],
        "sections": [
            {**section.place, "count": section.count, "grades": count.graded(section.sizes)}
            for section in count.sections
        ],
        "unlisted": fruit.unlisted,
        "fruit": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
    }


def size_statistics(sizes: Floats) -> dict[str, float] | None:
    if not len(sizes):
        return None
    values = np.array([sizes.mean(), *np.percentile(sizes, (0, 10, 50, 90, 100))])
    return dict(zip(("mean", "min", "p10", "median", "p90", "max"), plain(values, 6), strict=True))
