"""Targets and counts that are made up, so that the right answer is known."""

import numpy as np

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.detections import Detections
from picking_perception.core.frame import Frame
from picking_perception.core.reasons import Status
from picking_perception.core.targets import Census, Targets
from picking_perception.reporting.count import Count
from picking_perception.reporting.views import Views
from picking_perception.settings import Settings

APPLES = Crop((FruitClass("apple"),))
FACING_Y = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 1], [0, 0, 0, 1.0]])


def seen(centers, diameters=0.07, *, visible=1.0, scores=0.9, first_id=0):
    """Pickable fruit in the frame odom."""
    centers = np.reshape(centers, (-1, 3)).astype(float)
    ones = np.ones(len(centers))
    return Targets(
        stamp_ns=0,
        frame_id="odom",
        detections=Detections(np.outer(ones, (0, 0, 9, 9)), ones * scores, 0 * ones.astype(int)),
        labels=("apple",) * len(ones),
        ids=first_id + np.arange(len(ones)),
        reasons=(None,) * len(ones),
        centers=centers,
        surfaces=centers,
        diameters=ones * diameters,
        covariances=np.multiply.outer(ones, np.eye(3) * 1e-6),
        approaches=np.outer(ones, (0, 1, 0)),
        orientations=np.outer(ones, (0, 0, 0, 1)),
        visible=ones * visible,
    )


def counted(*frames, pose=FACING_Y, stamp_ns=0, crop=APPLES, unlisted=0, **settings):
    """The count of each frame's targets. The census holds each fruit as it was last seen."""
    settings = Settings(**settings)
    views, last = Views(crop, settings.sure_score, is_tracking=settings.tracking), {}
    for index, targets in enumerate(frames):
        color = np.zeros((1, 1, 3), np.uint8)
        views.add(Frame(color=color, stamp_ns=stamp_ns, poses={"odom": pose}, index=index), targets)
        last |= zip(targets.ids, np.c_[targets.centers, targets.diameters], strict=True)
    table = np.reshape(list(last.values()), (-1, 4))
    census = Census(
        ids=np.array(list(last), int),
        centers=table[:, :3],
        diameters=table[:, 3],
        statuses=(Status.PICKABLE,) * len(last),
        unlisted=unlisted,
    )
    return Count.of(census, views, crop, settings)
