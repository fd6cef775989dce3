"""Targets as standard ROS messages, alike for the node and for `replay --output-bag`."""

from typing import Any

import numpy as np

from picking_perception.core.arrays import Array
from picking_perception.core.reasons import Status, status_of
from picking_perception.core.targets import Targets
from picking_perception.sources.decoding import Message


class Messages:
    """`kinds` has each message class as an attribute: rclpy's own, or stand-ins for them."""

    def __init__(self, kinds: Any) -> None:
        self._new = kinds

    def header(self, stamp_ns: int | None, frame_id: str) -> Message:
        sec, nanosec = divmod(stamp_ns or 0, 10**9)
        return self._new.Header(stamp=self._new.Time(sec=sec, nanosec=nanosec), frame_id=frame_id)

    def point(self, position: Array) -> Message:
        x, y, z = position.tolist()
        return self._new.Point(x=x, y=y, z=z)

    def pose(self, targets: Targets, row: int) -> Message:
        x, y, z, w = targets.orientations[row].tolist()
        turn = self._new.Quaternion(x=x, y=y, z=z, w=w)
        return self._new.Pose(position=self.point(targets.centers[row]), orientation=turn)

    def pose_array(self, targets: Targets, status: Status) -> Message:
        """The fruit that have the status, best first."""
        poses = [
            self.pose(targets, row) for row, has in enumerate(targets.statuses) if has is status
        ]
        return self._new.PoseArray(
            header=self.header(targets.stamp_ns, targets.frame_id), poses=poses
        )

    def fruit_array(self, targets: Targets) -> Message:
        new, stamped = self._new, self.header(targets.stamp_ns, targets.frame_id)
        fruit = []
        for row in located_rows(targets):
            center, width = self.pose(targets, row), float(targets.diameters[row])
            covariance = np.zeros((6, 6))
            covariance[:3, :3] = targets.covariances[row]
            estimate = new.PoseWithCovariance(pose=center, covariance=covariance.ravel())
            reason = targets.reasons[row]
            status = new.ObjectHypothesis(class_id=f"status:{status_of(reason).value}", score=1.0)
            results = [
                new.ObjectHypothesisWithPose(hypothesis=hypothesis, pose=estimate)
                for hypothesis in (self._class_of(targets, row), status)
            ]
            if targets.cut_points is not None:
                results.append(self._cut_point(targets.cut_points[row], center))
            box = new.BoundingBox3D(center=center, size=new.Vector3(x=width, y=width, z=width))
            fruit.append(
                new.Detection3D(header=stamped, results=results, bbox=box, id=_id(targets, row))
            )
        return new.Detection3DArray(header=stamped, detections=fruit)

    def detection_array(self, targets: Targets, camera_frame: str) -> Message:
        new, stamped = self._new, self.header(targets.stamp_ns, camera_frame)
        nowhere, detections = new.PoseWithCovariance(), []
        for row, (x1, y1, x2, y2) in enumerate(targets.detections.boxes.astype(float).tolist()):
            center = new.Pose2D(position=new.Point2D(x=(x1 + x2) / 2, y=(y1 + y2) / 2))
            box = new.BoundingBox2D(center=center, size_x=x2 - x1, size_y=y2 - y1)
            result = new.ObjectHypothesisWithPose(
                hypothesis=self._class_of(targets, row), pose=nowhere
            )
            detections.append(
                new.Detection2D(header=stamped, results=[result], bbox=box, id=_id(targets, row))
            )
        return new.Detection2DArray(header=stamped, detections=detections)

    def _cut_point(self, position: Array, center: Message) -> Message:
        pose = self._new.Pose(position=self.point(position), orientation=center.orientation)
        return self._new.ObjectHypothesisWithPose(
            hypothesis=self._new.ObjectHypothesis(class_id="cut_point", score=1.0),
            pose=self._new.PoseWithCovariance(pose=pose),
        )

    def _class_of(self, targets: Targets, row: int) -> Message:
        score = float(targets.detections.scores[row])
        return self._new.ObjectHypothesis(class_id=targets.labels[row], score=score)


def located_rows(targets: Targets) -> list[int]:
    return [int(row) for row in np.flatnonzero(np.isfinite(targets.centers).all(axis=1))]


def _id(targets: Targets, row: int) -> str:
    return str(targets.ids[row]) if targets.ids[row] >= 0 else ""
