"""All settings as one typed snapshot. Each stage declares its own in its `settings.py`."""

from dataclasses import dataclass

from picking_perception.detection.settings import DetectionSettings
from picking_perception.picking.settings import PickingSettings
from picking_perception.ros.settings import NodeSettings
from picking_perception.sources.settings import SourceSettings


@dataclass(frozen=True, kw_only=True)
class Settings(NodeSettings, PickingSettings, DetectionSettings, SourceSettings):
    """What ROS parameters, the YAML file and `--set` all fill in."""
