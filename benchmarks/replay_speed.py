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
from pathlib import Path

SIZE = (848, 480)
SHORT = 10
PAN_STEP, PAN_STEPS = 0.002, 30
"""Radians a frame, and frames each way."""
PICKING = "--set=target_frame=odom"
FRAME = "camera_color_optical_frame"


def write_bag(path, folder, count, size):
    """The folder's first frame at 30 Hz, from a level camera that pans, with /tf at 210 Hz."""
    import cv2
    import numpy as np
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore
    from scipy.spatial.transform import Rotation

    from picking_perception.settings import Settings
    from picking_perception.sources.rgbd.frames import folder_frames
    from picking_perception.sources.rgbd.layout import layout_of

    store, settings = get_typestore(Stores.ROS2_JAZZY), Settings()
    still = next(folder_frames(layout_of(folder), settings))
    k = still.camera.resized(*size).matrix

    rows, columns = np.indices(still.color.shape[:2])

    @functools.cache
    def panned(steps):
        """A turn about the lens changes no occlusion, so the frames are true to /tf."""
        turn = cv2.Rodrigues(np.array([0, steps * PAN_STEP, 0]))[0]
        own, (height, width) = still.camera.matrix, still.color.shape[:2]
        to_still = own @ turn @ np.linalg.inv(own)
        color, depth = (
            cv2.warpPerspective(pixels, to_still, (width, height), flags=how | cv2.WARP_INVERSE_MAP)
            for pixels, how in (
                (still.color, cv2.INTER_CUBIC),
                (still.depth.values, cv2.INTER_NEAREST),
            )
        )
        nearness = to_still[2, 0] * columns + to_still[2, 1] * rows + to_still[2, 2]
        depth = np.rint(depth / nearness).astype(np.uint16)
        return (
            cv2.resize(color, size, interpolation=cv2.INTER_AREA),
            cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT),
        )

    def new(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(stamp, frame=FRAME):
        return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)

    def messages():
        for index in range(count):
            stamp, pan = 10**9 + index * 33_333_333, abs(index % (2 * PAN_STEPS) - PAN_STEPS)
            level = Rotation.from_euler("XY", [-np.pi / 2, pan * PAN_STEP]).as_quat().tolist()
            for moment in range(stamp, stamp + 33_000_000, 4_761_905):
                shift = new("geometry_msgs/Vector3", 0, 0, 1)
                pose = new(
                    "geometry_msgs/Transform", shift, new("geometry_msgs/Quaternion", *level)
                )
                link = new("geometry_msgs/TransformStamped", header(moment, "odom"), FRAME, pose)
                yield moment, "/tf", new("tf2_msgs/TFMessage", [link])
            lens = "plumb_bob", np.zeros(5), k.ravel(), np.eye(3).ravel(), np.zeros(12)
            whole = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
            info = new("sensor_msgs/CameraInfo", header(stamp), *size[::-1], *lens, 0, 0, whole)
            yield moment, settings.camera_info_topic, info
            for topic, encoding, pixels in (
                (settings.color_topic, "rgb8", panned(pan)[0]),
                (settings.depth_topic, "16UC1", panned(pan)[1]),
            ):
                data = pixels.view(np.uint8).ravel()
                layout = *size[::-1], encoding, 0, pixels.strides[0]
                yield moment, topic, new("sensor_msgs/Image", header(stamp), *layout, data)

    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        topics = {}
        for moment, topic, message in messages():
            if topic not in topics:
                topics[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(topics[topic], moment, store.serialize_cdr(message, message.__msgtype__))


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
