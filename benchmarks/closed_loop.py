"""Picks simulated rows with examples/pick_client.py, the real node and the shipped model.

    python -m benchmarks.closed_loop --attempts 500 --with all

Rows are grown from fresh seeds until there have been that many attempts. The platform passes each
once, driving on 3 cm whenever a claim is refused. The camera sees the gripper, the fruit in it and
the bin. A grip holds only within 10 mm, and one in ten fails even so. The totals so far are
printed after each row.
"""

import argparse
import json
import secrets
import sys
from collections import Counter
from dataclasses import fields, replace
from itertools import count, cycle

import numpy as np
from rclpy.node import Node

from benchmarks.simulated_arm import ON_FRUIT, SimulatedArm
from examples.pick_client import Picker
from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.arrays import Pose
from picking_perception.evaluation.spatial import TOLERANCE
from picking_perception.settings import Settings
from picking_perception.simulation import WORLD_FRAME
from picking_perception.simulation.rig.rig import Rig
from picking_perception.simulation.robot import BASE_FRAME, KEEP_OUT, Robot
from picking_perception.simulation.troubles import Troubles

RUN_UP = 0.3
"""Metres driven before the row, and after it."""
TRUE_MOUNT = np.eye(4)
MOUNTS = ("base", "wrist")
TROUBLES = {field.name.replace("_", "-"): field.name for field in fields(Troubles)}


def pick_row(
    settings: Settings,
    troubles: Troubles,
    mount: str,
    seed: int,
    length: float,
    mount_error: Pose = TRUE_MOUNT,
) -> SimulatedArm:
    settings = replace(settings, target_frame=WORLD_FRAME, arm_frame=BASE_FRAME, keep_out=KEEP_OUT)
    with Rig() as rig:
        arm = SimulatedArm(
            rig, settings, Robot(mount, -RUN_UP), troubles, seed, length, mount_error
        )
        client_node = Node("picker", context=rig.node.context)
        rig.callback(client_node.destroy_node)
        picker = Picker(client_node, arm)
        while arm.robot.x < length + RUN_UP and arm.claims < 5 * len(arm.grown.fruit):
            claimed, _ = picker.pick_one()
            if not claimed:
                arm.drive_on()
    print(
        f"seed {seed}, {mount}: {len(arm.attempts)} attempts, {arm.claims} claims", file=sys.stderr
    )
    for each in arm.attempts:
        faults = each.was_picked_before, each.collides, each.was_void, each.met_intruder
        if each.error > TOLERANCE or any(faults):
            print(f"  {each}", file=sys.stderr)
    if arm.blame:
        print(f"  /diagnostics: {arm.blame}", file=sys.stderr)
    return arm


def score(rows: list[SimulatedArm]) -> dict[str, object]:
    attempts = [attempt for arm in rows for attempt in arm.attempts]
    errors = np.array([attempt.error for attempt in attempts])
    left = [
        arm.last_status.get(i, "never located") for arm in rows for i in arm.clear - set(arm.picked)
    ]
    return {
        "rows": len(rows),
        "fruit": sum(len(arm.grown.fruit) for arm in rows),
        "picked": sum(len(arm.picked) for arm in rows),
        "clear": sum(len(arm.clear) for arm in rows),
        "clear_picked": sum(len(arm.clear.intersection(arm.picked)) for arm in rows),
        "accessible": sum(len(arm.accessible) for arm in rows),
        "accessible_picked": sum(len(arm.accessible.intersection(arm.picked)) for arm in rows),
        "clear_left_as": dict(Counter(left).most_common()),
        "intrusions": sum(arm.intrusions for arm in rows),
        "jumps": sum(arm.odometer.jumps for arm in rows),
        "claims": sum(arm.claims for arm in rows),
        "attempts": len(attempts),
        "within_10_mm": int((errors <= TOLERANCE).sum()),
        "median_error_mm": round(1000 * float(np.median(errors)), 1) if attempts else None,
        "attempts_not_on_fruit": int((errors > ON_FRUIT).sum()),
        "attempts_on_void_claims": sum(attempt.was_void for attempt in attempts),
        "attempts_that_met_an_intruder": sum(attempt.met_intruder for attempt in attempts),
        "of_those_came_late": sum(attempt.was_late for attempt in attempts),
        "rows_that_blamed_the_calibration": sum(bool(arm.blame) for arm in rows),
        "attempts_after_picking": sum(attempt.was_picked_before for attempt in attempts),
        "collisions": sum(attempt.collides for attempt in attempts),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add_settings_options(parser)
    add = parser.add_argument
    add("--mount", choices=MOUNTS, help="Of the camera. Default: each in turn.")
    add("--attempts", type=int, default=100)
    add("--seeds", type=int, nargs="+", help="A row for each, in place of --attempts.")
    add("--length", type=float, default=3.0, help="Of each row, in metres.")
    add("--with", dest="troubles", nargs="+", choices=[*TROUBLES, "all"], default=[])
    args = parser.parse_args()
    chosen = TROUBLES if "all" in args.troubles else args.troubles
    troubles = Troubles(**{TROUBLES[name]: True for name in chosen})
    seeds, rows = args.seeds or count(10**6 + secrets.randbelow(10**9)), []
    for seed, mount in zip(seeds, cycle([args.mount] if args.mount else MOUNTS)):
        rows.append(pick_row(settings_from(args), troubles, mount, seed, args.length))
        print(json.dumps(score(rows)), flush=True)
        if not args.seeds and sum(len(arm.attempts) for arm in rows) >= args.attempts:
            break


if __name__ == "__main__":
    main()
