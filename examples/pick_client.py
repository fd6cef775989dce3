#!/usr/bin/env python3
"""Picks fruit with your arm: claim, move to a point before the fruit, approach, report.

Copy this file and give `Picker` an object with the four methods of `Arm`. It needs only rclpy
and standard messages. Run as it is, it moves nothing: it prints each step and releases the fruit.
"""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String
from std_srvs.srv import SetBool, Trigger

STANDOFF = 0.10
"""Metres before the skin. Keep it within the node's gripper_length: that much was seen clear."""
MOST_SHIFT = 0.005
"""Metres that the fruit may move from where the arm is heading, before the arm must stop."""
TIMEOUT = 5.0
SILENCE = 1.0
"""Seconds without word from the node, after which nothing is taken to be clear."""
LAST_MOMENT = 0.2
"""A claim with fewer seconds left is let lapse, so that no call can land on the next one."""

Vector = tuple[float, ...]


@dataclass(frozen=True)
class Target:
    frame_id: str
    center: Vector
    approach: Vector
    orientation: Vector
    """x, y, z, w: +Z is the approach, and +X is as near to up as that allows."""
    skin: float
    """Metres from the centre back to the skin."""
    is_clear: Callable[[], bool] = lambda: True
    """Asks the node whether the arm may go on. It answers with its next frame."""

    def tip(self, gap: float) -> Vector:
        """Where the gripper's tip is when it is `gap` metres short of the skin."""
        back = self.skin + gap
        return tuple(c - back * a for c, a in zip(self.center, self.approach, strict=True))


class Arm(Protocol):
    """Each method returns when the motion has ended.

    While it moves, an arm should keep calling `target.is_clear()`. When that gives False, the arm
    stops, and the method returns False.
    """

    def move_near(self, target: Target, gap: float) -> bool:
        """Takes any free path to `target.tip(gap)`. False if there is no plan."""

    def approach(self, target: Target) -> bool:
        """Moves in a straight line to `target.tip(0)`. False if there is no plan."""

    def harvest(self) -> bool:
        """Grips and twists. True if the fruit came off."""

    def withdraw(self) -> None:
        """Backs out, puts down any fruit, and returns to where the camera sees the canopy."""


class Picker:
    """Spins `node` itself, so give it one that no other executor has."""

    def __init__(self, node: Node, arm: Arm, perception: str = "picking_perception") -> None:
        self._node, self._arm = node, arm
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._claim = node.create_client(Trigger, f"{perception}/claim")
        self._report = node.create_client(SetBool, f"{perception}/report")
        self._release = node.create_client(Trigger, f"{perception}/release")
        self._states: list[dict[str, Any]] = []
        node.create_subscription(String, f"{perception}/claim_state", self._hear, 1)

    def pick_one(self) -> tuple[bool, str]:
        """Whether a fruit was claimed, and how that ended or why none was."""
        answer = self._call(self._claim, Trigger.Request())
        if not answer.success:
            return False, answer.message
        claim, picked = json.loads(answer.message), None
        try:
            picked = self._try(claim["claim"], _target_from(claim))
        finally:
            # Before the arm withdraws: the node should know why the fruit has gone.
            ending = self._end(claim["claim"], picked)
        self._arm.withdraw()
        return True, ending

    def _try(self, claim: str, target: Target) -> bool | None:
        """Whether the fruit came off, or None if it was not touched."""
        far = replace(target, is_clear=lambda: self._center(claim) is not None)
        if not self._arm.move_near(far, STANDOFF) or (center := self._center(claim)) is None:
            return None

        def is_clear() -> bool:
            now = self._center(claim)
            return now is not None and math.dist(now, center) <= MOST_SHIFT

        if not self._arm.approach(replace(target, center=center, is_clear=is_clear)):
            return None
        return self._arm.harvest()

    def _end(self, claim: str, picked: bool | None) -> str:
        """Once our claim has lapsed, the live one is another client's."""
        state = self._state(claim, TIMEOUT)
        if state is None or state["seconds_left"] < LAST_MOMENT:
            return "the claim has lapsed"
        if picked is None:
            return self._call(self._release, Trigger.Request()).message
        return self._call(self._report, SetBool.Request(data=picked)).message

    def _center(self, claim: str) -> Vector | None:
        """Where the fruit is now. None if its path is not clear, or the node cannot see."""
        state = self._state(claim, SILENCE)
        return tuple(state["center"]) if state and state["ready"] and state["center"] else None

    def _state(self, claim: str, patience: float) -> dict[str, Any] | None:
        """The node's next word on our claim. None if it is silent, or has no such claim."""
        self._executor.spin_once(timeout_sec=0)  # Drops what was sent while the arm moved.
        self._states.clear()
        deadline = time.monotonic() + patience
        # The first may have been on its way since before we claimed.
        while len(self._states) < 2 and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.1)
            if self._states and self._states[-1]["claim"] == claim:
                return self._states[-1]
        return None

    def _hear(self, message: String) -> None:
        self._states.append(json.loads(message.data))

    def _call(self, client: Any, request: Any) -> Any:
        if client.wait_for_service(TIMEOUT):
            future = client.call_async(request)
            self._executor.spin_until_future_complete(future, timeout_sec=TIMEOUT)
            if future.done():
                return future.result()
        raise TimeoutError(f"{client.srv_name} does not answer: is the node running?")


def _target_from(claim: dict[str, Any]) -> Target:
    return Target(
        frame_id=claim["frame_id"],
        center=tuple(claim["center"]),
        approach=tuple(claim["approach"]),
        orientation=tuple(claim["orientation"]),
        skin=math.dist(claim["center"], claim["surface"]),
    )


class DryRun:
    """An arm that only says where it would go."""

    def move_near(self, target: Target, gap: float) -> bool:
        print(f"would move to {_rounded(target.tip(gap))} in {target.frame_id}")
        return True

    def approach(self, target: Target) -> bool:
        print(f"would approach {_rounded(target.tip(0))}")
        return False

    def harvest(self) -> bool:
        return False

    def withdraw(self) -> None:
        print("would withdraw")


def _rounded(vector: Vector) -> list[float]:
    return [round(value, 3) for value in vector]


def main() -> None:
    # rclpy's own handler would shut ROS down before Ctrl-C could release the claim.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    picker = Picker(Node("picker"), DryRun())
    try:
        while True:
            print(picker.pick_one()[1], flush=True)
            time.sleep(1.0)
    except KeyboardInterrupt:
        pass
    except TimeoutError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
