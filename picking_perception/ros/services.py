"""The services through which each arm claims a fruit, and says how it went."""

import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from diagnostic_msgs.srv import AddDiagnostics
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from picking_perception.core.errors import PickingError
from picking_perception.picking.handover.claims import ClaimError
from picking_perception.reporting.records import claim_record
from picking_perception.ros.outputs import arm_name
from picking_perception.ros.perception import Perception, describe_error

_TRIES = 4
"""Fruit that are asked for in turn, while other nodes keep coming first."""


class ArmServices:
    def __init__(
        self, node: Node, configured: Callable[[], Perception], check_ready: Callable[[], None]
    ) -> None:
        """Each of the two raises a PickingError with the cause, if the node is not so."""
        self._node, self._configured, self._check_ready = node, configured, check_ready
        self._services: dict[str, list[Any]] = {}
        # A claim waits for the peers, and meanwhile the executor must hear them.
        self._group = ReentrantCallbackGroup()

    def serve(self, arms: Iterable[str]) -> None:
        acts = (
            ("claim", Trigger, self._claim),
            # No other standard service takes a text, and answers as Trigger does.
            ("claim_fruit", AddDiagnostics, self._claim_named),
            ("report", SetBool, self._report),
            ("release", Trigger, self._release),
        )
        for arm in self._services.keys() - arms:
            for service in self._services.pop(arm):
                self._node.destroy_service(service)
        for arm in set(arms) - self._services.keys():
            self._services[arm] = [
                self._node.create_service(
                    kind,
                    arm_name(arm, name),
                    self._answering(act, arm),
                    callback_group=self._group,
                )
                for name, kind, act in acts
            ]

    def _answering(
        self, act: Callable[[str, Any], Awaitable[str]], arm: str
    ) -> Callable[[Any, Any], Awaitable[Any]]:
        """No `partial`: on an early Python 3.10, rclpy would not see that it is a coroutine."""

        async def answer(request: Any, response: Any) -> Any:
            try:
                response.message, response.success = await act(arm, request), True
                self._configured().tell_claims()
            except Exception as error:
                response.message = describe_error(self._node, error)
            return response

        return answer

    async def _claim(self, arm: str, request: Any, fruit_id: int | None = None) -> str:
        perception = self._configured()
        for _ in range(_TRIES):
            with perception.pipeline() as (pipeline, now_ns):
                self._check_ready()
                pipeline.ask(now_ns, arm, fruit_id)
            if perception.peers:
                await perception.peers.hear_out(arm)
            with perception.pipeline() as (pipeline, now_ns):
                try:
                    self._check_ready()
                except PickingError:
                    pipeline.claims.retract(arm, now_ns)
                    raise
                if claim := pipeline.claims.grant(arm, now_ns):
                    return json.dumps(claim_record(claim))
        raise ClaimError("other nodes came first, or the path closed, each time: ask again")

    async def _claim_named(self, arm: str, request: AddDiagnostics.Request) -> str:
        if not (name := request.load_namespace.strip()).isdecimal():
            raise ClaimError(f"load_namespace must be a fruit's id, as in ~/fruit, not {name!r}")
        return await self._claim(arm, request, int(name))

    async def _report(self, arm: str, request: SetBool.Request) -> str:
        with self._configured().pipeline() as (pipeline, now_ns):
            pipeline.report(request.data, now_ns, arm)
        return "picked" if request.data else "failed"

    async def _release(self, arm: str, request: Trigger.Request) -> str:
        with self._configured().pipeline() as (pipeline, now_ns):
            pipeline.release(now_ns, arm)
        return "released"
