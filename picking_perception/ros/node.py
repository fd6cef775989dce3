"""The lifecycle node: its states, its parameters and its services."""

import gc
import time
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from picking_perception.core.errors import PickingError
from picking_perception.ros.head_start import HeadStart
from picking_perception.ros.health.diagnostics import Diagnostics, Health
from picking_perception.ros.health.examination import examine
from picking_perception.ros.outputs import Outputs
from picking_perception.ros.parameters import check_live, declare_settings, with_parameters
from picking_perception.ros.perception import Perception, describe_error
from picking_perception.ros.services import ArmServices
from picking_perception.settings import NODE_NAME, Settings

_HEARTBEAT, _SHORTEST_HEARTBEAT = 0.1, 0.005
_DIAGNOSTICS_PERIOD = 1.0


class State(Enum):
    """Where the node is in its lifecycle, with what /diagnostics says of that."""

    UNCONFIGURED = "the node is unconfigured: configure and activate it (`ros2 lifecycle set`)"
    CONFIGURING = "loading the model"
    INACTIVE = "the node is inactive: activate it (`ros2 lifecycle set`)"
    ACTIVE = "the node is active"
    FINALIZED = "the node has shut down"


class PerceptionNode(LifecycleNode):  # type: ignore[misc]
    """An executor runs transitions and services. Another thread must keep calling `heartbeat`.

    So the node goes on saying how it fares while a transition builds an engine.
    """

    def __init__(self, settings: Settings, head_start: HeadStart) -> None:
        # Undeclared names are let through so that a misspelt one meets our own refusal.
        super().__init__(
            NODE_NAME,
            allow_undeclared_parameters=True,
            automatically_declare_parameters_from_overrides=True,
        )
        self.settings = declare_settings(self, settings)
        self.failure: str | None = None
        """Why the latest transition failed."""
        self._state = State.UNCONFIGURED
        self._is_starting = False
        self._load = partial(head_start.detector, on_progress=self._on_progress)
        self._progress: tuple[str, float] | None = None
        self._perception: Perception | None = None
        self._outputs = Outputs(self)
        self._diagnostics = Diagnostics(self)
        self._diagnosed: tuple[object, float] = (None, 0.0)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._arm_services = ArmServices(self, self._configured, self._check_ready)
        self._name_arms()
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._refuse_invalid_transition, service.callback)

    def heartbeat(self) -> float:
        """Publishes what is due. Returns the seconds until it must be called again."""
        self._outputs.heartbeat()
        if perception := self._perception:
            perception.show_claims()
        else:
            self._outputs.show_claims({})
        time_left = self._outputs.time_left
        situation, now = (bool(time_left), self._idleness, self.failure), time.monotonic()
        if situation != self._diagnosed[0] or now - self._diagnosed[1] >= _DIAGNOSTICS_PERIOD:
            self._diagnosed = situation, now
            health = self._health()
            self._outputs.diagnose(self._diagnostics.status(health))
            self._diagnostics.log(health, is_active=self._state is State.ACTIVE)
        return (
            min(_HEARTBEAT, max(self._outputs.time_left, _SHORTEST_HEARTBEAT))
            if time_left
            else _HEARTBEAT
        )

    def start(self) -> bool:
        """Configures and activates, with no lifecycle manager. Returns whether that worked."""
        self._is_starting = True
        steps = (self.trigger_configure, self.trigger_activate)
        has_started = all(step() == TransitionCallbackReturn.SUCCESS for step in steps)
        self._is_starting = False
        return has_started

    def shut_down(self) -> bool:
        """From any state. Returns whether all has stopped."""
        if self._state is not State.FINALIZED:
            self.trigger_shutdown()
        return self._perception is None

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._transition(self._configure, to=State.INACTIVE)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._transition(self._configured().start, to=State.ACTIVE)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._state = State.INACTIVE
        return self._transition(self._configured().stop, to=State.INACTIVE)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._transition(self._clean_up, to=State.UNCONFIGURED)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._state = State.FINALIZED
        return self._transition(self._clean_up, to=State.FINALIZED)

    def _transition(self, step: Callable[[], None], *, to: State) -> TransitionCallbackReturn:
        """rclpy would swallow an exception without a word."""
        before = self._state
        try:
            step()
        except Exception as error:
            self.failure, self._state = describe_error(self, error), before
            if not self._is_starting:  # or else it ends the process, as its last line
                self.get_logger().error(self.failure)
            return TransitionCallbackReturn.FAILURE
        self.failure, self._state = None, to
        return TransitionCallbackReturn.SUCCESS

    def _configure(self) -> None:
        self.failure, self._state, self._progress = None, State.CONFIGURING, None
        self._name_arms()
        self._perception = Perception(self, self.settings, self._outputs, self._load)
        detector = self._perception.detector
        self.get_logger().info(
            f"{detector.model.name} runs on {detector.runtime_name}: {detector.runtime_reason}"
        )
        gc.freeze()  # or each full collection would stall a frame to scan the libraries' objects

    def _clean_up(self) -> None:
        if self._perception:
            self._perception.destroy()
            self._perception = None
            gc.unfreeze()

    def _configured(self) -> Perception:
        if self._perception is None:
            raise PickingError(self.failure or self._idleness)
        return self._perception

    @property
    def _idleness(self) -> str | None:
        """Why the node is not at work, if it is not."""
        if self._state is State.CONFIGURING:
            progress = self._progress
            return progress[0] if progress else f"{self._state.value} {self.settings.model}"
        return None if self._state is State.ACTIVE else self._state.value

    def _on_progress(self, doing: str) -> None:
        self.get_logger().info(doing)
        self._progress = doing, time.monotonic()

    def _health(self) -> Health:
        perception, idleness = self._perception, self._idleness
        if idleness or perception is None:
            return Health("idle", self.failure, [idleness or State.UNCONFIGURED.value])
        doing, since = self._progress or (None, 0.0)
        is_current = since > perception.outcome.at and since > (perception.busy_since or since)
        return examine(
            perception,
            is_ready=bool(self._outputs.time_left),
            progress=doing if is_current else None,
        )

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            changed = with_parameters(self.settings, {each.name: each for each in parameters})
            if self._perception:
                check_live(self.settings, changed)
                self._perception.reconfigure(changed)
        except PickingError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings = changed
        return SetParametersResult(successful=True)

    def _name_arms(self) -> None:
        self._outputs.serve(self.settings.by_arm)
        self._arm_services.serve(self.settings.by_arm)

    def _check_ready(self) -> None:
        if not self._outputs.time_left:
            health = self._health()
            cause = health.fault or self._idleness or health.summary
            raise PickingError(f"no target is on offer: {cause}")

    def _refuse_invalid_transition(
        self, change_state: Callable[[Any, Any], Any], request: Any, response: Any
    ) -> Any:
        """rclpy raises for a transition that the state does not allow, and never answers."""
        try:
            return change_state(request, response)
        except RuntimeError as error:
            self.get_logger().warning(f"Transition refused: {error}")
            return ChangeState.Response(success=False)
