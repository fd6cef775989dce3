"""The node, for any RGB-D camera whose driver is started elsewhere.

ros2 launch picking_perception perception.launch.py config:=zed target_frame:=odom
"""

from picking_perception.ros.launching import Launch, describe


def generate_launch_description():
    return describe(Launch.nodes)
