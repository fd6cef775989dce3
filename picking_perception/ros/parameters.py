"""Settings as ROS parameters."""

from array import array
from collections.abc import Mapping
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import QoSPolicyKind
from rclpy.qos_overriding_options import QoSOverridingOptions

from picking_perception.core.errors import SettingsError
from picking_perception.settings import Settings, belongs_to_ros


def declare_settings(node: Node, settings: Settings) -> Settings:
    """Applies the parameters that the node was started with, and declares every setting."""
    given = node.get_parameters_by_prefix("")
    settings = with_parameters(settings, given)
    of_arms = [settings.declaration(n) for n in given if "." in n and not belongs_to_ros(n)]
    for declared in (*settings.declarations(), *of_arms):
        if declared.name in given:
            node.undeclare_parameter(declared.name)
        arm, _, name = declared.name.rpartition(".")
        value = getattr(settings.by_arm[arm] if arm else settings, name)
        # The declaration checks types, so that `max_reach:=1` need not be written as 1.0.
        descriptor = ParameterDescriptor(
            description=declared.help, additional_constraints=declared.allowed, dynamic_typing=True
        )
        ros_value = (list(value) or [""]) if declared.is_list else value
        node.declare_parameter(declared.name, ros_value, descriptor, ignore_override=True)
    return settings


def with_parameters(settings: Settings, parameters: Mapping[str, Any]) -> Settings:
    """A copy with all of the rclpy Parameters applied, or a SettingsError."""
    values = {}
    for name, parameter in parameters.items():
        if not belongs_to_ros(name):
            declared, value = settings.declaration(name), parameter.value
            if declared.kind is str and type(value) is int:
                value = str(value)  # ROS takes a serial number for a whole number
            values[name] = declared.parsed(list(value) if isinstance(value, array) else value)
    return settings.updated(values)


def check_live(old: Settings, new: Settings) -> None:
    """Raises if they differ in a setting that a running node cannot change."""
    for before, after in [(old, new), *zip(old.by_arm.values(), new.by_arm.values(), strict=False)]:
        for declared in old.declarations():
            name = declared.name
            if not declared.live and getattr(before, name) != getattr(after, name):
                raise SettingsError(
                    f"{name} can change only while the node is unconfigured: "
                    "deactivate it and clean it up first"
                )


def qos_overrides(node: Node, topic: str, role: str) -> QoSOverridingOptions:
    """Applies the standard `qos_overrides` that the user gave a publisher or subscription."""
    prefix = f"qos_overrides.{node.resolve_topic_name(topic)}.{role}"
    return QoSOverridingOptions(
        [
            kind
            for kind in QoSPolicyKind.__members__.values()
            if node.has_parameter(f"{prefix}.{kind.name.lower()}")
        ]
    )
