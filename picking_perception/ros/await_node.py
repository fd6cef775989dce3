"""A program that ends once the node can take a bag's first frame. `replay.launch.py` runs it."""

import signal
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import rclpy
from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from picking_perception.core.errors import PickingError
from picking_perception.core.frame import Frame
from picking_perception.detection.runtimes.catalogue import gpu_is_present
from picking_perception.perceiver import load_detector
from picking_perception.settings import NODE_NAME, Settings, load_settings
from picking_perception.sources.recording import recorded_frames

_PATIENCE, _PAUSE = 1.0, 0.1
"""Seconds to wait for an answer, and before asking again."""
_REMINDER = 30.0


def wait_until_active(own: Node) -> None:
    """`~/ready` cannot tell: it stays false until frames come."""
    client = own.create_client(GetState, f"{NODE_NAME}/get_state")
    while True:
        if client.wait_for_service(_PATIENCE):
            # The node answers none while it builds, and may lose one while it is being discovered.
            answer = client.call_async(GetState.Request())
            rclpy.spin_until_future_complete(own, answer, timeout_sec=_PATIENCE)
            if not answer.done():
                client.remove_pending_request(answer)
            elif answer.result().current_state.id == State.PRIMARY_STATE_ACTIVE:
                return
        own.get_logger().info(
            "the bag is played once the node is active", throttle_duration_sec=_REMINDER
        )
        rclpy.spin_once(own, timeout_sec=_PAUSE)


def build_engines_for(bag: Path, settings: Settings, tell: Callable[[str], None]) -> None:
    """The node starts with an engine for one size of frame. It finds these in the cache."""
    with closing(recorded_frames(bag, settings, tell)) as frames:
        first = next((frame for frame in frames if isinstance(frame, Frame)), None)
    if first is not None:
        with load_detector(settings, tell) as detector:
            detector.detect(first.color)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # There is nothing to clean up.
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("bag", type=Path)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--set", action="append", default=[])
    args, _ = parser.parse_known_args()  # The rest is for ROS.
    rclpy.init(args=sys.argv, signal_handler_options=SignalHandlerOptions.NO)
    own = rclpy.create_node("await_node", start_parameter_services=False)
    log = own.get_logger()
    wait_until_active(own)
    if gpu_is_present():
        try:
            build_engines_for(args.bag, load_settings(args.config, args.set), log.info)
        except (PickingError, OSError) as error:  # `ros2 bag` may play it all the same.
            log.warning(f"no engine was built for the bag's frames, so some may be missed: {error}")
    own.destroy_node()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
