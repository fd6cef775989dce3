"""Targets as RViz markers, in the colours of the annotated pictures."""

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Pose, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from picking_perception.core.reasons import Status, status_of
from picking_perception.core.targets import Targets
from picking_perception.reporting.annotate import STATUS_COLORS
from picking_perception.reporting.messages import located_rows
from picking_perception.ros.messages import messages

_APPROACH_LENGTH = 0.08
_TEXT_HEIGHT = 0.02


def no_markers() -> MarkerArray:
    return MarkerArray(markers=[Marker(action=Marker.DELETEALL)])


def marker_array(targets: Targets) -> MarkerArray:
    """Replaces all earlier markers: a ball and a caption for each fruit, and for each target
    an arrow and any cut point.
    """
    header, drawn = messages.header(targets.stamp_ns, targets.frame_id), no_markers()
    for row in located_rows(targets):
        status, width = status_of(targets.reasons[row]), float(targets.diameters[row])
        red, green, blue = (channel / 255 for channel in STATUS_COLORS[status])
        start = targets.surfaces[row] - _APPROACH_LENGTH * targets.approaches[row]
        shapes = {
            "fruit": {
                "type": Marker.SPHERE,
                "pose": messages.pose(targets, row),
                "scale": Vector3(x=width, y=width, z=width),
            },
            "caption": {
                "type": Marker.TEXT_VIEW_FACING,
                "pose": Pose(position=messages.point(start)),
                "scale": Vector3(z=_TEXT_HEIGHT),
                "text": f"{targets.ids[row]}:{status.value}",
            },
        }
        if status in (Status.PICKABLE, Status.CLAIMED):
            shapes["approach"] = {
                "type": Marker.ARROW,
                "points": [messages.point(start), messages.point(targets.surfaces[row])],
                "scale": Vector3(x=0.005, y=0.012, z=0.015),
            }
            if targets.cut_points is not None:
                shapes["cut"] = {
                    "type": Marker.CUBE,
                    "pose": Pose(position=messages.point(targets.cut_points[row])),
                    "scale": Vector3(x=0.012, y=0.012, z=0.012),
                }
        color, lifetime = ColorRGBA(r=red, g=green, b=blue, a=0.8), Duration(sec=1)
        drawn.markers += [
            Marker(header=header, ns=name, id=row, color=color, lifetime=lifetime, **shape)
            for name, shape in shapes.items()
        ]
    return drawn
