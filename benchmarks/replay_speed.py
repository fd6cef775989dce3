"""Times `replay --jsonl` on an uncompressed bag made from an RGB-D folder.

    python benchmarks/replay_speed.py RGBD_FOLDER [--size W H] [--frames 300] [REPLAY_OPTION ...]

A short and a long bag are replayed; their difference gives the time of a frame without start-up.
A frame takes 2 to 10 MB of the temporary folder, so `--frames` also tests a bag larger than memory.
"""

import argparse
import functools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

SIZE = (848, 480)
SHORT = 10
PAN_STEP, PAN_STEPS = 0.002, 30
"""Radians a frame, and frames each way."""
PICKING = "--set=target_frame=odom"
FRAME_NS, TF_NS = 10**9 // 30, 10**9 // 210


def write_bag(path, folder, count, size):
    """The folder's first frame at 30 Hz, from a level camera that pans, with /tf at 210 Hz."""
    import cv2
    import numpy as np

    from picking_perception.core.frame import Depth
    from picking_perception.core.geometry import rigid
    from picking_perception.settings import Settings
    from picking_perception.simulation import WORLD_FRAME, bags, facing_row
    from picking_perception.sources.rgbd.frames import folder_frames
    from picking_perception.sources.rgbd.layout import layout_of

    still = next(folder_frames(layout_of(folder), Settings()))
    matrix, own_size = still.camera.matrix, still.color.shape[1::-1]
    rows, columns = np.indices(still.color.shape[:2])

    @functools.cache
    def panned(steps):
        """A turn about the lens changes no occlusion, so the frames are true to /tf."""
        turn = rigid(np.zeros(3), np.array([0, steps * PAN_STEP, 0]))
        to_still = matrix @ turn[:3, :3] @ np.linalg.inv(matrix)

        def warped(pixels, how):
            return cv2.warpPerspective(pixels, to_still, own_size, flags=how | cv2.WARP_INVERSE_MAP)

        nearness = to_still[2, 0] * columns + to_still[2, 1] * rows + to_still[2, 2]
        depth = warped(still.depth.values, cv2.INTER_NEAREST) / nearness
        depth = cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
        color = cv2.resize(warped(still.color, cv2.INTER_CUBIC), size, interpolation=cv2.INTER_AREA)
        parts = {"color": color, "depth": Depth(depth, still.depth.metres_per_unit)}
        return replace(still, camera=still.camera.resized(*size), **parts), facing_row(0) @ turn

    def records():
        for index in range(count):
            stamp_ns = 10**9 + index * FRAME_NS
            frame, pose = panned(abs(index % (2 * PAN_STEPS) - PAN_STEPS))
            for at in range(stamp_ns, stamp_ns + FRAME_NS - TF_NS // 2, TF_NS):
                yield at, "/tf", bags.tf_message(at, [(WORLD_FRAME, frame.frame_id, pose)])
            images = bags.image_records(replace(frame, stamp_ns=stamp_ns))
            yield from ((at, topic, message) for _, topic, message in images)

    bags.write_bag(path, records())


def write_bags(scratch, folder, frames, size):
    """A short bag, and one with `frames` more."""
    bags = [scratch / f"{size[0]}-{extra}" for extra in (0, frames)]
    for bag, count in zip(bags, (SHORT, SHORT + frames), strict=True):
        # In a process of its own, because a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_bag, args=(bag, folder, count, size))
        writer.start()
        writer.join()
    return bags


def measure(bag, options):
    """Seconds, CPU seconds and peak MB of one replay."""
    command = [sys.executable, "-m", "picking_perception", "replay", bag, PICKING, *options]
    start = time.perf_counter()
    replay = subprocess.Popen(
        [*command, "--jsonl", bag.with_suffix(".jsonl")], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(replay.pid, 0)
    if status:
        sys.exit("replay failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=SIZE)
    parser.add_argument("--frames", type=int, default=300)
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        bags = write_bags(Path(scratch), args.folder, args.frames, tuple(args.size))
        measure(bags[0], options)  # Fills the runtime's caches.
        short, long = (measure(bag, options) for bag in bags)
    wall, cpu = ((long[column] - short[column]) / args.frames for column in (0, 1))
    print(f"each frame: {wall * 1e3:.1f} ms ({cpu * 1e3:.1f} ms of CPU)")
    print(f"start-up: {short[0] - SHORT * wall:.2f} s ({short[1] - SHORT * cpu:.2f} s of CPU)")
    print(f"peak memory: {short[2]:.0f} MB for the short bag, {long[2]:.0f} MB for the long one")


if __name__ == "__main__":
    main()
