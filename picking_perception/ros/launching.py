"""What the launch files share: every setting as a launch argument, the node, and RViz."""

import difflib
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription
from picking_perception.core.errors import SettingsError
from picking_perception.core.resources import resource_folder
from picking_perception.settings import NODE_NAME, Settings, load_settings

_UNSET = "unset"
_INHERITED = ("use_sim_time",)
"""A whole robot must agree on these, so they are taken from a file that includes ours."""
_COMMON_ARGUMENTS = {
    "config": ("", "A YAML file of settings, or d435, d405, zed or conveyor."),
    "namespace": ("", "The node's namespace."),
    "use_sim_time": ("false", "Take the time from /clock."),
    "rviz": ("false", "Start RViz with the saved view."),
}


class Launch:
    """The values of one launch's arguments."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values
        self._config = Path(self.values["config"]) if self.values["config"] else None

    def is_on(self, name: str) -> bool:
        value = self.values[name].lower()
        if value not in ("true", "false", "1", "0"):
            raise SettingsError(f"{name} must be true or false, not {self.values[name]!r}")
        return value in ("true", "1")

    def settings(self, **presets: str) -> Settings:
        """The launch file's presets, changed by the config file, and then by the arguments."""
        return load_settings(self._config, self._assignments(presets))

    def nodes(self, *, on_exit: Action | None = None, **presets: str) -> list[Action]:
        """The node, and RViz if it is asked for. `on_exit` follows the end of the node."""
        settings = self.settings(**presets)  # a mistake stops the launch before anything starts
        options, shared = self._options(presets), self._shared()
        nodes = [
            Node(package=NODE_NAME, executable="node", arguments=options, on_exit=on_exit, **shared)
        ]
        if self.is_on("rviz"):
            view = str(resource_folder("config") / "picking.rviz")
            fixed_frame = settings.target_frame or settings.realsense_frame
            options = ["--display-config", view, "--fixed-frame", fixed_frame]
            nodes.append(Node(package="rviz2", executable="rviz2", arguments=options, **shared))
        return nodes

    def once_ready_for(self, bag: str, action: Action) -> Action:
        """Runs `action` when the node is active, and has the engines that the bag's frames need."""

        def follow(exited: Any, context: LaunchContext) -> Action | None:
            if context.is_shutdown:
                return None
            return Shutdown(reason="the node did not start") if exited.returncode else action

        arguments = ["-m", f"{__package__}.await_node", bag, *self._options({})]
        return Node(
            executable=sys.executable,
            exec_name="await_node",
            arguments=arguments,
            on_exit=follow,
            **self._shared(),
        )

    def _shared(self) -> dict[str, Any]:
        return {
            "namespace": self.values["namespace"] or None,
            "parameters": [{"use_sim_time": self.is_on("use_sim_time")}],
            "output": "screen",
        }

    def _options(self, presets: Mapping[str, str]) -> list[str]:
        options = [f"--set={assignment}" for assignment in self._assignments(presets)]
        return [*options, f"--config={self._config}"] if self._config else options

    def _assignments(self, presets: Mapping[str, str]) -> list[str]:
        names = (declared.name for declared in Settings.declarations())
        given = {name: self.values[name] for name in names if self.values[name] != _UNSET}
        given |= {name: value for name, value in self.values.items() if _is_of_an_arm(name)}
        configured = load_settings(self._config)
        unchanged = (
            name for name in presets if getattr(configured, name) == getattr(Settings, name)
        )
        values = {name: presets[name] for name in unchanged} | given
        return [f"{name}={value}" for name, value in values.items()]


def describe(
    actions: Callable[[Launch], list[Action]], **arguments: tuple[str | None, str]
) -> LaunchDescription:
    """`arguments` are the launch file's own, each with its default and its help."""
    declared = {**_COMMON_ARGUMENTS, **arguments}
    for setting in Settings.declarations():
        declared[setting.name] = (
            _UNSET,
            f"{setting.help} Unset: as in config, or {setting.default!r}.",
        )

    def start(context: LaunchContext) -> list[Action]:
        # ros2 launch ignores unknown arguments. Those unlike any of ours may be another file's.
        for name in {text.partition(":=")[0].rpartition(".")[2] for text in context.argv}:
            nearest = difflib.get_close_matches(name, declared, n=1, cutoff=0.85)
            if nearest and name not in declared:
                raise SettingsError(f"there is no argument {name!r}; the nearest is {nearest[0]!r}")
        given, values = _given_names(context), dict(context.launch_configurations)
        if given is not None:
            values = {n: value for n, value in values.items() if n in given or not _is_of_an_arm(n)}
        for name, (default, _) in declared.items():
            if given is not None and name not in given and name not in _INHERITED:
                if default is None:
                    raise SettingsError(f"give {name} in this launch file's launch_arguments")
                values[name] = default
        return actions(Launch(values))

    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in declared.items()
    ]
    # In a scope of their own, our defaults do not become those of the file that includes us.
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=start)])])


def _is_of_an_arm(argument: str) -> bool:
    """Such as `left.max_reach`. Those cannot be declared, as the arms' names are not yet known."""
    arm, _, name = argument.rpartition(".")
    return bool(arm) and any(declared.name == name for declared in Settings.declarations())


def _given_names(context: LaunchContext) -> set[str] | None:
    """The arguments that the innermost include passes on. `ros2 launch` is itself an include.

    The context mixes them with all of its parents', and tells an action nothing of who included
    it. But launch visits actions by recursion, so that include is still on the stack.
    """
    for caller in inspect.stack(0):
        if isinstance(include := caller.frame.f_locals.get("entity"), IncludeLaunchDescription):
            return {
                perform_substitutions(context, normalize_to_list_of_substitutions(name))
                for name, _ in include.launch_arguments
            }
    return None
