"""Times `replay --jsonl` on an uncompressed 848x480 bag made from an RGB-D folder.

    python benchmarks/replay_speed.py RGBD_FOLDER [--frames 300] [REPLAY_OPTION ...]

A short and a long bag are replayed; their difference gives the time of a frame without start-up.
Each frame takes 2 MB in the temporary folder, so `--frames` also tests a bag larger than memory.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZE = (848, 480)
SHORT = 10
FRAME = "camera_color_optical_frame"


def write_bag(path, folder, count):
    """The folder's first frame at 30 Hz, panning a pixel a frame, with /tf at 210 Hz."""
    import cv2
    import numpy as np
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    from picking_perception.settings import Settings
    from picking_perception.sources.rgbd.frames import folder_frames
    from picking_perception.sources.rgbd.layout import layout_of

    store, settings = get_typestore(Stores.ROS2_JAZZY), Settings()
    still = next(folder_frames(layout_of(folder), settings))
    color = cv2.resize(still.color, SIZE, interpolation=cv2.INTER_AREA)
    depth = cv2.resize(still.depth.values, SIZE, interpolation=cv2.INTER_NEAREST_EXACT)
    k = still.camera.resized(*SIZE).matrix

    def new(kind, *fields):
        return store.types[kind.replace("/", "/msg/")](*fields)

    def header(stamp, frame=FRAME):
        return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)

    def messages():
        for index in range(count):
            stamp, pan = 10**9 + index * 33_333_333, abs(index % 60 - 30)
            for moment in range(stamp, stamp + 33_000_000, 4_761_905):
                shift = new("geometry_msgs/Vector3", -pan * 0.003, 0, 0)
                pose = new(
                    "geometry_msgs/Transform", shift, new("geometry_msgs/Quaternion", 0, 0, 0, 1)
                )
                link = new("geometry_msgs/TransformStamped", header(moment, "odom"), FRAME, pose)
                yield moment, "/tf", new("tf2_msgs/TFMessage", [link])
            lens = "plumb_bob", np.zeros(5), k.ravel(), np.eye(3).ravel(), np.zeros(12)
            whole = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
            info = new("sensor_msgs/CameraInfo", header(stamp), *SIZE[::-1], *lens, 0, 0, whole)
            yield moment, settings.camera_info_topic, info
            for topic, encoding, pixels in (
                (settings.color_topic, "rgb8", color),
                (settings.depth_topic, "16UC1", depth),
            ):
                data = np.roll(pixels, pan, axis=1).view(np.uint8).ravel()
                layout = *SIZE[::-1], encoding, 0, pixels.strides[0]
                yield moment, topic, new("sensor_msgs/Image", header(stamp), *layout, data)

    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        topics = {}
        for moment, topic, message in messages():
            if topic not in topics:
                topics[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(topics[topic], moment, store.serialize_cdr(message, message.__msgtype__))


def measure(folder, count, options):
    """Seconds, CPU seconds and peak MB of one replay."""
    with tempfile.TemporaryDirectory() as scratch:
        bag = Path(scratch) / "bag"
        # In a process of its own, because a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(target=write_bag, args=(bag, folder, count))
        writer.start()
        writer.join()
        command = [sys.executable, "-m", "picking_perception", "replay", bag]
        start = time.perf_counter()
        replay = subprocess.Popen([*command, "--jsonl", Path(scratch) / "out.jsonl", *options])
        _, status, usage = os.wait4(replay.pid, 0)
        if status:
            sys.exit("replay failed")
        return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=300)
    args, options = parser.parse_known_args()
    measure(args.folder, SHORT, options)  # Fills the runtime's caches.
    short, long = (measure(args.folder, SHORT + extra, options) for extra in (0, args.frames))
    wall, cpu = ((long[column] - short[column]) / args.frames for column in (0, 1))
    print(f"each frame: {wall * 1e3:.1f} ms ({cpu * 1e3:.1f} ms of CPU)")
    print(f"start-up: {short[0] - SHORT * wall:.2f} s ({short[1] - SHORT * cpu:.2f} s of CPU)")
    print(f"peak memory: {short[2]:.0f} MB for the short bag, {long[2]:.0f} MB for the long one")


if __name__ == "__main__":
    main()
