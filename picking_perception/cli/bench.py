"""`bench`: the time that each stage takes on this machine."""

import re
import resource
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from dataclasses import replace

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.errors import InputError
from picking_perception.reporting.text import text_table

_VIEWS, _STEP_M, _FRAME_NS = 8, 0.02, 33_333_333


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--size",
        default="848x480",
        metavar="WxH",
        help="The camera's resolution. Default: 848x480.",
    )
    add("--frames", type=int, default=200, metavar="N", help="How many to time. Default: 200.")
    add_settings_options(parser)


def run(args: Namespace) -> None:
    import numpy as np

    from picking_perception.perceiver import FramePerceiver
    from picking_perception.simulation import (
        WORLD_FRAME,
        SimulatedCamera,
        d435_color,
        facing_row,
        grow_orchard,
    )

    size = re.fullmatch(r"(\d+)[xX\u00d7](\d+)", args.size)
    if not size or not all(64 <= int(side) <= 4096 for side in size.groups()):
        raise InputError(
            f"--size must be like 848x480, with sides of 64 to 4096, not {args.size!r}"
        )
    if args.frames < 1:
        raise InputError("--frames must be 1 or more")
    settings = settings_from(args)
    settings = settings.updated({"target_frame": settings.target_frame or WORLD_FRAME})
    camera = SimulatedCamera(0, d435_color(int(size[1]), int(size[2])))
    orchard, frames = grow_orchard(seed=0), []
    for step in range(_VIEWS):
        pose = facing_row(1 + step * _STEP_M)
        frames.append(
            replace(
                camera.view(orchard, pose).frame, poses=dict.fromkeys(settings.needed_frames, pose)
            )
        )
    frames += frames[-2:0:-1]  # Along the row and back, with no jump.

    times, fruit = defaultdict(list), []
    with FramePerceiver(settings) as perceiver:
        detector = perceiver.detector
        for index in range(-_VIEWS, args.frames):
            frame = replace(frames[index % len(frames)], stamp_ns=(index + _VIEWS) * _FRAME_NS)
            start = time.perf_counter()
            targets = perceiver.perceive(frame)
            if index >= 0:
                fruit.append(len(targets))
                for stage, seconds in {
                    **perceiver.timings,
                    "all": time.perf_counter() - start,
                }.items():
                    times[stage].append(1000 * seconds)

    print(f"{detector.model.name} on {detector.runtime_name}: {detector.runtime_reason}")
    print(*detector.warnings, sep="\n", end="\n" * bool(detector.warnings))
    print(f"{args.frames} simulated frames of {args.size}, with {np.mean(fruit):.0f} fruit each\n")
    rows = [[stage, *np.percentile(values, (50, 99)).tolist()] for stage, values in times.items()]
    print(text_table(["stage", "median ms", "p99 ms"], rows, digits=2))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"\npeak memory: {peak:.0f} MB, the simulator included")
