"""Time of locating, tracking and choosing on one core: simulated, along 1 km, and on real frames.

    OMP_NUM_THREADS=1 python -m benchmarks.picking_speed fruit row real

Simulated frames are timed by this thread's CPU time. Each is new to the cache, as a camera's are.
"""

import argparse
import copy
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.replay_speed import write_bag
from picking_perception import Perceiver
from picking_perception.core.crop import Crop, FruitClass
from picking_perception.detection.detector import scene_mapper
from picking_perception.detection.settings import DetectionSettings
from picking_perception.pipeline import Pipeline
from picking_perception.settings import Settings
from picking_perception.simulation import (
    WORLD_FRAME,
    SimulatedCamera,
    d435_color,
    facing_row,
    grow_orchard,
)
from picking_perception.sources.recording import recorded_frames

APPLE = Crop((FruitClass("apple"),))
SETTINGS = Settings(target_frame=WORLD_FRAME)
REAL_FRAMES = Path("../shared/data/apple-rgbd")
FRAME_NS = 10**9 // 30


def shots(orchard, camera, xs, most):
    """Frames, each with boxes on its `most` best seen fruit."""
    simulated, rng = SimulatedCamera(0, camera), np.random.default_rng(0)
    views = [simulated.view(orchard, facing_row(x), 0) for x in xs]
    mapper, found = scene_mapper(DetectionSettings(threads=1)), []
    for view in views:
        boxes = view.truth.select(np.argsort(-view.truth.visible)[:most]).detections(rng)
        found.append(
            (view.frame, replace(boxes, scene=mapper.scene_of(view.frame.color), given=True))
        )
    return found


def timed(pipeline, frame, detections):
    start = time.thread_time()
    pipeline.process(frame, detections)
    return 1000 * (time.thread_time() - start)


def fruit():
    near = grow_orchard(1, length=3.0, fruit_per_metre=26)
    wall = grow_orchard(1, length=4.0, fruit_per_metre=170, distance=(1.3, 1.9), foliage=0.5)
    xs = np.arange(1.7, 2.3, 0.03)
    scenes = [
        ("848x480", shots(near, d435_color(), xs - 0.5, 20), (0, 1, 20)),
        ("1920x1080", shots(wall, d435_color(1920, 1080), xs[:8], 300), (20, 100, 300)),
    ]
    print("| frame | fruit | median | p99 | locate | track | choose |\n|" + "---|" * 7)
    for size, frames, counts in scenes:
        for count in counts:
            pipeline, totals, shares = Pipeline(SETTINGS, APPLE), [], []
            for index, (frame, boxes) in enumerate((frames + frames[::-1]) * 8):
                frame = replace(frame, stamp_ns=index * FRAME_NS)
                totals.append(timed(pipeline, frame, boxes[:count]))
                shares.append(list(pipeline.timings.values()))
            median, p99 = np.percentile(totals[len(frames) :], (50, 99))
            stages = np.median(shares, axis=0)
            cells = [f"{ms:.1f} ms" for ms in (median, p99, *(median * stages / stages.sum()))]
            print(f"| {size} | {len(boxes[:count])} | {' | '.join(cells)} |")


def row():
    """One stretch of trees, met again at each 2 m, so that every fruit is a new one."""
    frames = shots(grow_orchard(1, length=3.0), d435_color(), np.arange(1.2, 1.8, 0.1), 20)
    pipeline, index, totals = Pipeline(SETTINGS, APPLE), 0, []
    print("\n| metres | counted | median | memory held |\n|" + "---|" * 4)
    for metres in range(2, 1001, 2):
        shift = np.eye(4)
        shift[0, 3] = metres
        for frame, boxes in frames:
            index += 1
            poses = {WORLD_FRAME: shift @ frame.poses[WORLD_FRAME]}
            frame = replace(frame, stamp_ns=index * FRAME_NS, poses=poses)
            totals.append(timed(pipeline, frame, boxes))
        if metres in (100, 500, 1000):
            median, held = np.median(totals[-200:]), size_of(pipeline) / 1e6
            print(f"| {metres} | {pipeline.census().count} | {median:.1f} ms | {held:.1f} MB |")


def real():
    """A pan over a real frame. `Perceiver` gets the same frames as arrays, and checks them."""
    print("\n| frame | fruit | picking | `~/obstacles` | `Perceiver`'s checks and results |")
    print("|" + "---|" * 5)
    for size in ((848, 480), (1920, 1080)):
        with tempfile.TemporaryDirectory() as scratch:
            write_bag(bag := Path(scratch) / "bag", REAL_FRAMES, 60, size)
            frames = list(recorded_frames(bag, SETTINGS, print))
        perceiver, rows = Perceiver(target_frame=WORLD_FRAME, threads=1), []
        for index, frame in enumerate(frames * 3):
            arrays = frame.color, frame.depth.values, frame.camera.matrix
            start = time.perf_counter()
            count = len(perceiver(*arrays, stamp=index / 30, poses=frame.poses))
            answered = time.perf_counter()
            perceiver.pipeline.obstacles()()
            picking = sum(perceiver.pipeline.timings.values())
            around = answered - start - sum(perceiver.timings.values())
            rows.append((count, picking, time.perf_counter() - answered, around))
        count, *seconds = np.median(rows, axis=0)
        cells = " | ".join(f"{1000 * each:.1f} ms" for each in seconds)
        print(f"| {size[0]}x{size[1]} | {count:.0f} | {cells} |")


def size_of(pipeline):
    tracemalloc.start()
    clone = copy.deepcopy(pipeline)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del clone
    return size


if __name__ == "__main__":
    parts = {"fruit": fruit, "row": row, "real": real}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="+", choices=list(parts))
    for part in parser.parse_args().parts:
        parts[part]()
