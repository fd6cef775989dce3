"""How near and how well each fruit has been seen, gathered frame by frame."""

import numpy as np

from picking_perception.core.arrays import Array, Ints
from picking_perception.core.crop import Crop
from picking_perception.core.frame import Frame
from picking_perception.core.geometry import inverted, traces, transformed
from picking_perception.core.targets import Targets

SIZING_VISIBLE = 0.75
"""The share of a fruit that must show, for that view to give its size."""
_VIEW = np.dtype(
    [
        ("nearest", np.float32),  # along the optical axis
        ("visible", np.float32),  # at its best
        ("frame", np.int32),  # that best view's
        ("class", np.int32),  # likewise
        ("good_views", np.int32),  # those that give a size
        ("size_sum", np.float32),  # weighted, over those
        ("size_weight", np.float32),
    ]
)
_UNSEEN = np.array([(np.inf, -1, -1, 0, 0, 0, 0)], _VIEW)


class Views:
    """A small row for each id. Ids count up from 0."""

    def __init__(self, crop: Crop, sure_score: float, *, is_tracking: bool) -> None:
        self.are_merged = is_tracking
        """Whether each fruit kept its id from frame to frame."""
        self.frames, self.frames_in_3d = 0, 0
        self.sightings, self.without_depth = 0, 0
        self.frame_id: str | None = None
        self.is_optical = True
        self._sure_score, self._rows = sure_score, _UNSEEN.copy()
        self._is_plain = np.array([not (kind.group or kind.occluded) for kind in crop.classes])

    def add(self, frame: Frame, targets: Targets) -> None:
        self.frames, self.frames_in_3d = self.frames + 1, self.frames_in_3d + targets.in_3d
        self.frame_id, self.is_optical = targets.frame_id, targets.frame_id == frame.frame_id
        self.are_merged &= frame.stamp_ns is not None
        self.sightings += len(targets)
        self.without_depth += int(np.isnan(targets.diameters).sum())
        rows = np.flatnonzero(targets.ids >= 0)
        ids, visible = targets.ids[rows], targets.visible[rows]
        detections = targets.detections
        views, classes = self.of(ids), detections.classes[rows]
        to_camera = inverted(frame.poses.get(targets.frame_id, np.eye(4)))
        ahead = transformed(to_camera, targets.centers[rows])[:, 2]
        views["nearest"] = np.minimum(views["nearest"], ahead)
        is_best = visible > views["visible"]
        views["visible"][is_best], views["class"][is_best] = visible[is_best], classes[is_best]
        views["frame"][is_best] = frame.index
        is_sure = detections.given | (detections.scores[rows] >= self._sure_score)
        gives_size = (visible >= SIZING_VISIBLE) & is_sure & self._is_plain[classes]
        weights = gives_size / traces(targets.covariances[rows])
        views["good_views"] += gives_size
        views["size_sum"] += weights * targets.diameters[rows]
        views["size_weight"] += weights
        self._rows[ids] = views

    def of(self, ids: Ints) -> Array:
        if (needed := ids.max(initial=0) + 1) > len(self._rows):
            self._rows = np.concatenate([self._rows, _UNSEEN.repeat(needed)])
        return np.asarray(self._rows[ids])
