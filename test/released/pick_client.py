#!/usr/bin/env python3
"""Picks fruit with your arm: claim, move to a point before the fruit, approach, report.

Copy this file and give `Picker` an object with the four methods of `Arm`. It needs only rclpy
and standard messages. Run as it is, it moves nothing: it prints each step and releases the fruit.
"""

import json
import math
import time
from dataclasses import dataclass, replace
from typing import Any, Protocol

import rclpy
from geometry_msgs.msg import PoseArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import SetBool, Trigger

STANDOFF = 0.10
"""Metres before the skin. Keep it within the node's gripper_length: that much was seen clear."""
TIMEOUT = 5.0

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

    def tip(self, gap: float) -> Vector:
        """Where the gripper's tip is when it is `gap` metres short of the skin."""
        back = self.skin + gap
        return tuple(c - back * a for c, a in zip(self.center, self.approach, strict=True))


class Arm(Protocol):
    """Each method returns when the motion has ended."""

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
        self._claimed_topic = f"{perception}/claimed"

    def pick_one(self) -> tuple[bool, str]:
        """Whether a fruit was claimed, and how that ended or why none was."""
        claim = self._call(self._claim, Trigger.Request())
        if not claim.success:
            return False, claim.message
        picked = None
        try:
            picked = self._try(_target_from(json.loads(claim.message)))
        finally:
            # Before the arm withdraws: the node should know why the fruit has gone.
            if picked is None:
                ending = self._call(self._release, Trigger.Request())
            else:
                ending = self._call(self._report, SetBool.Request(data=picked))
        self._arm.withdraw()
        return True, ending.message

    def _try(self, target: Target) -> bool | None:
        """Whether the fruit came off, or None if it was not touched."""
        if not self._arm.move_near(target, STANDOFF):
            return None
        refined = self._refined(target)
        if refined is None or not self._arm.approach(refined):
            return None
        return self._arm.harvest()

    def _refined(self, target: Target) -> Target | None:
        """The target as the node has it now. None if it has gone, or the node is silent."""
        # A new subscription holds nothing that was sent while the arm moved.
        heard: list[PoseArray] = []
        subscription = self._node.create_subscription(
            PoseArray, self._claimed_topic, heard.append, 1
        )
        deadline = time.monotonic() + TIMEOUT
        while not heard and time.monotonic() < deadline:
            self._executor.spin_once(timeout_sec=0.1)
        self._node.destroy_subscription(subscription)
        if not heard or not heard[0].poses:
            return None
        position = heard[0].poses[0].position
        return replace(target, center=(position.x, position.y, position.z))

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
