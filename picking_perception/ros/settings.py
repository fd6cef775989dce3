"""Settings of the node. This file needs no ROS."""

from dataclasses import dataclass

from picking_perception.declaration import SettingsGroup, setting

NODE_NAME = "picking_perception"


def belongs_to_ros(name: str) -> bool:
    """Whether a parameter is one that rclpy itself gives to a node."""
    return name.split(".")[0] in ("use_sim_time", "qos_overrides", "start_type_description_service")


@dataclass(frozen=True, kw_only=True)
class NodeSettings(SettingsGroup):
    autostart: bool = setting(True, "Configure and activate at once, with no lifecycle manager.")
    blind_time: float = setting(
        0.4,
        "Targets are withdrawn when no frame has given any for this long.",
        unit="s",
        bounds=(0.05, 60),
        live=True,
    )
