"""All settings as one typed snapshot. Each stage declares its own in its `settings.py`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from picking_perception.core.declaration import SettingsGroup, setting
from picking_perception.core.documents import TextLoader, in_plain_words
from picking_perception.core.errors import SettingsError
from picking_perception.core.resources import resource_folder
from picking_perception.detection.settings import DetectionSettings
from picking_perception.picking.settings import PickingSettings
from picking_perception.reporting.settings import CountSettings, PickLogSettings
from picking_perception.sources.settings import SourceSettings

NODE_NAME = "picking_perception"
_ROS_SECTION = "ros__parameters"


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
    peers_topic: str = setting(
        "/picking_perception_peers",
        "Where nodes with the same target_frame share claims and outcomes. Empty: they do not.",
    )


@dataclass(frozen=True, kw_only=True)
class Settings(
    NodeSettings, PickLogSettings, CountSettings, PickingSettings, DetectionSettings, SourceSettings
):
    """What ROS parameters, the YAML file and `--set` all fill in."""


def load_settings(file: Path | None = None, assignments: Sequence[str] = ()) -> Settings:
    """The defaults, changed by a YAML file and then by `name=value` strings.

    `file` may also be the bare name of a shipped config, such as `d435`.
    """
    values = {}
    if file is not None:
        try:
            for name, written in _read_file(file).items():
                values[name] = Settings.declaration(name).parsed(written)
        except SettingsError as error:
            raise SettingsError(f"{file}: {error}") from error
        except yaml.YAMLError as error:
            raise SettingsError(f"{file}: {in_plain_words(error)}") from error
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.replace(":=", "=").partition("="))
        if not equals:
            raise SettingsError(f"expected name=value, not {assignment!r}")
        values[name] = Settings.declaration(name).parsed(text)
    return Settings().updated(values)


def _read_file(file: Path) -> dict[str, Any]:
    shipped = {Path(path.stem): path for path in resource_folder("config").glob("*.yaml")}
    with shipped.get(file, file).expanduser().open("rb") as stream:
        document = yaml.load(stream, TextLoader) or {}
    if not isinstance(document, dict):
        raise SettingsError("expected lines of the form 'name: value'")
    sections = dict(_ros_sections(document, ""))
    values = _own_values(sections) if sections else document
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if not belongs_to_ros(name):
            is_arm = isinstance(value, dict)
            flat |= {f"{name}.{own}": x for own, x in value.items()} if is_arm else {name: value}
    return flat


def _ros_sections(level: dict[str, Any], node: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each node's name and parameters, where the file is a ROS parameter file."""
    nested = {key: value for key, value in level.items() if isinstance(value, dict)}
    sections = [(node, nested.pop(_ROS_SECTION))] if _ROS_SECTION in nested else []
    for key, value in nested.items():
        sections += _ros_sections(value, f"{node}/{key.strip('/')}")
    stray = [key for key, value in level.items() if not isinstance(value, dict)]
    if sections and stray:
        raise SettingsError(f"{stray[0]!r} must be indented under {_ROS_SECTION}")
    yield from sections


def _own_values(sections: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """What applies to this node: the wildcard sections, then its own, or else the only one."""
    wildcards = [node for node in sections if node.endswith("*")]
    named = [node for node in sections if node not in wildcards]
    own = [node for node in named if node.endswith(f"/{NODE_NAME}")] or named
    if len(own) > 1:
        raise SettingsError(f"it has settings for several nodes ({', '.join(own)}); keep one")
    return {name: value for node in wildcards + own for name, value in sections[node].items()}
