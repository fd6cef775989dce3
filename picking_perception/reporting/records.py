"""Targets as plain values, for JSON Lines and for the answer to a claim."""

import math
from typing import Any

import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.core.reasons import status_of
from picking_perception.core.targets import Targets
from picking_perception.picking.handover.claims import Claim

Record = dict[str, Any]
_NO_3D = "there is no depth, so there are only 2D detections"


def frame_record(index: int, targets: Targets) -> Record:
    """One line of `--jsonl`. A still has no stamp, so its `stamp` is None."""
    return {
        "frame": index,
        **_header(targets),
        "ready": targets.fault is None and targets.in_3d,
        "fault": targets.fault or (None if targets.in_3d else _NO_3D),
        "targets": _fruit_records(targets, slice(None)),
    }


def claim_record(claim: Claim) -> Record:
    """The claimed fruit as in `--jsonl`, with its stamp and coordinate frame."""
    return {"claim": claim.id, **_header(claim.target), **_fruit_records(claim.target, [0])[0]}


def claim_state(claim: Claim | None, *, is_ready: bool) -> Record:
    """One message of `~/claim_state`: whose claim is live, and whether its arm may go on."""
    return {
        "claim": claim and claim.id,
        "seconds_left": claim and round(claim.seconds_left, 3),
        "ready": is_ready,
        "reason": claim and claim.obstacle and claim.obstacle.value,
        "center": plain(claim.target.centers, 6)[0] if claim and not claim.obstacle else None,
    }


def _header(targets: Targets) -> Record:
    stamp_ns = targets.stamp_ns
    return {
        "stamp": None if stamp_ns is None else stamp_ns / 10**9,
        "stamp_ns": stamp_ns,  # A float of seconds since 1970 cannot hold the nanoseconds.
        "frame_id": targets.frame_id,
    }


def _fruit_records(targets: Targets, rows: slice | list[int]) -> list[Record]:
    picked = np.arange(len(targets))[rows].tolist()
    reasons = [targets.reasons[row] for row in picked]
    columns = {
        "id": targets.ids[rows].tolist(),
        "label": [targets.labels[row] for row in picked],
        "score": plain(targets.detections.scores[rows], 4),
        "box": plain(targets.detections.boxes[rows]),
        "center": plain(targets.centers[rows], 6),
        "surface": plain(targets.surfaces[rows], 6),
        "diameter": plain(targets.diameters[rows], 6),
        "covariance": plain(targets.covariances[rows].reshape(-1, 9)),
        "approach": plain(targets.approaches[rows]),
        "orientation": plain(targets.orientations[rows]),
        "visible": plain(targets.visible[rows], 4),
        "status": [status_of(reason).value for reason in reasons],
        "reason": [reason and reason.value for reason in reasons],
    }
    if targets.cut_points is not None:
        columns["cut_point"] = plain(targets.cut_points[rows], 6)
    return [
        dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)
    ]


def plain(column: Array, decimals: int | None = None) -> list[Any]:
    """Python numbers, with None for each row that is not finite: JSON has no NaN."""
    values = column.astype(float) if decimals is None else column.astype(float).round(decimals)
    totals = values if values.ndim == 1 else values.sum(axis=1)
    return [
        value if math.isfinite(total) else None
        for value, total in zip(values.tolist(), totals.tolist(), strict=True)
    ]
