"""A RealSense's driver and the node. With realsense:=true the node opens the camera itself.

ros2 launch picking_perception realsense.launch.py config:=d435 rviz:=true
"""

from launch_ros.actions import Node

from picking_perception.core.resources import resource_folder
from picking_perception.ros import transport
from picking_perception.ros.launching import describe

# The driver's launch file turns these off, but the driver itself does not.
UNUSED_STREAMS = ("infra", "infra1", "infra2", "gyro", "accel", "motion")


def actions(launch):
    name = launch.values["camera_name"] or launch.values["namespace"].rpartition("/")[2] or "camera"
    topics = f"/{name}/{name}"
    presets = {
        "color_topic": f"{topics}/color/image_raw",
        "camera_info_topic": f"{topics}/color/camera_info",
        "depth_topic": f"{topics}/aligned_depth_to_color/image_raw",
        "realsense_frame": f"{name}_color_optical_frame",
    }
    settings, nodes = launch.settings(**presets), launch.nodes(**presets)
    return nodes if settings.realsense else [driver(name, settings), *nodes]


def driver(name, settings):
    parameters = {
        "camera_name": name,
        # The driver strips the underscore, which keeps the serial from being read as a number.
        "serial_no": f"_{settings.realsense_serial.lstrip('_')}",
        "rgb_camera.color_profile": settings.realsense_profile,
        "depth_module.color_profile": settings.realsense_profile,  # the D405 has no rgb_camera
        "depth_module.depth_profile": settings.realsense_profile,
        "align_depth.enable": "aligned_depth" in settings.depth_topic,
        "enable_sync": True,
        **{f"enable_{stream}": False for stream in UNUSED_STREAMS},
    }
    profile = {transport.PROFILE_VARIABLE: str(resource_folder("config") / "fastdds_camera.xml")}
    return Node(
        package="realsense2_camera",
        executable="realsense2_camera_node",
        namespace=f"/{name}",
        name=name,
        parameters=[parameters],
        remappings=[("~/color/image_rect_raw", "~/color/image_raw")],  # the D405's, up to 4.56
        additional_env=None if transport.is_tuned_by_user() else profile,
        output="screen",
    )


def generate_launch_description():
    return describe(
        actions,
        camera_name=("", "Names the driver's topics and frames. Empty: the namespace, or camera."),
    )
