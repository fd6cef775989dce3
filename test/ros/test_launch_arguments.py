"""Arguments do not leak between our launch files and one that includes them."""

import pytest

pytest.importorskip("launch_ros", reason="needs ROS 2's launch, which its stand-in lacks")

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, OpaqueFunction

from launch import LaunchDescription, LaunchDescriptionSource, LaunchService
from picking_perception.ros.launching import describe


def test_only_what_an_include_passes_reaches_it():
    seen, afterwards = [], {}

    def ours(**arguments):
        description = describe(lambda launch: seen.append((launch.settings(), launch.values)) or [])
        source = LaunchDescriptionSource(description)
        return IncludeLaunchDescription(source, launch_arguments=arguments.items())

    parent = [
        DeclareLaunchArgument("model", default_value="robot.urdf"),
        DeclareLaunchArgument("config", default_value="navigation.yaml"),
        DeclareLaunchArgument("use_sim_time", default_value="true"),
        ours(target_frame="odom", arms="[left]", **{"left.max_reach": "0.8"}),
        ours(),
        DeclareLaunchArgument("tolerance", default_value="0.5"),
        OpaqueFunction(function=lambda context: afterwards.update(context.launch_configurations)),
    ]
    service = LaunchService()
    service.include_launch_description(LaunchDescription(parent))
    assert service.run() == 0
    assert [(s.model, s.target_frame) for s, _ in seen] == [("apple", "odom"), ("apple", "")]
    assert [s.arm_settings for s, _ in seen] == [("left.max_reach=0.8",), ()]
    assert seen[0][1]["use_sim_time"] == "true"
    assert (afterwards["model"], afterwards["tolerance"]) == ("robot.urdf", "0.5")
