"""Settings of the node. This file needs no ROS."""

from dataclasses import dataclass

from picking_perception.declaration import SettingsGroup, setting


@dataclass(frozen=True, kw_only=True)
class NodeSettings(SettingsGroup):
    autostart: bool = setting(True, "Configure and activate at once, with no lifecycle manager.")
