"""Simulated stand-ins for the recordings, photos, labels and models that the manual names."""

import json
import shutil
from functools import cache

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from picking_perception.detection.card import read_card
from picking_perception.detection.model import shipped_models
from picking_perception.reporting.video import video_frames
from picking_perception.simulation import WORLD_FRAME, SimulatedCamera, grow_orchard
from picking_perception.simulation.demo import drive
from picking_perception.simulation.robot import Robot
from picking_perception.simulation.sweep import Miscalibration, Sweep
from picking_perception.simulation.sweep_bag import write_sweep_bag
from picking_perception.sources.images import IMAGE_SUFFIXES, write_image
from picking_perception.sources.photos import VIDEO_SUFFIXES
from picking_perception.sources.settings import SourceSettings
from picking_perception.sources.transforms import quaternion_of

FRAMES = 4
OWN_MODEL = "tomato"
"""Stands in for a model that the user has trained: it has classes to grade by."""
STORE = get_typestore(Stores.ROS2_JAZZY)


def make_inputs(arguments, folder):
    """Makes what the parsed arguments of a command name, below the folder that it will run in."""
    model = getattr(arguments, "model", None) or "apple"
    if model not in shipped_models():
        shutil.copytree(shipped_models()[OWN_MODEL], folder / model)
    makers = {
        "recording": lambda path: write_recording(path, arguments),
        "paths": write_photos,
        "photos": write_photos,
        "detections": lambda path: path.write_text(json.dumps(boxes())),
        **dict.fromkeys(
            ("data", "examples"),
            lambda path: write_labels(path, shipped_models().get(model, folder / model)),
        ),
    }
    for name, make in makers.items():
        given = getattr(arguments, name, None) or []
        for path in given if isinstance(given, list) else [given]:
            make((folder / path).resolve())


@cache
def views():
    return list(drive(seed=0, frames=FRAMES))


def boxes():
    return [
        {"image_id": index, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for index, view in enumerate(views())
        for x1, y1, x2, y2 in view.truth.boxes.tolist()
    ]


def write_photos(path):
    colors = [view.frame.color for view in views()]
    if path.suffix in VIDEO_SUFFIXES:
        with video_frames(path, 10, colors[0].shape[1::-1]) as add:
            for color in colors:
                add(color)
    elif path.suffix in IMAGE_SUFFIXES:
        write_image(path, colors[0])
    else:
        for index, color in enumerate(colors):
            write_image(path / f"{index}.jpg", color)


def write_labels(path, model_folder):
    file = path if path.suffix == ".json" else path / "labels.json"
    write_photos(file.parent / "images")
    content = {
        "categories": [{"id": 1, "name": read_card(model_folder).crop.labels[0]}],
        "images": [{"id": index, "file_name": f"{index}.jpg"} for index in range(FRAMES)],
        "annotations": boxes(),
    }
    file.write_text(json.dumps(content))


def write_recording(path, arguments):
    """A bag whose /tf leads from the command's own target frame; for `calibrate`, a sweep."""
    if hasattr(arguments, "mount_frame"):
        robot = Robot("base" if arguments.held else "wrist", 1.0)
        sweep = Sweep(robot, grow_orchard(0, distance=(0.7, 1.0)), 0, frame_rate=3)
        frames = (view.frame for view in sweep.views(SimulatedCamera(0)))
        write_sweep_bag(path, sweep, frames, Miscalibration.drawn(0, angle=0.03, shift=0.01))
        return
    parents = [getattr(arguments, "target_frame", None) or WORLD_FRAME]
    folder, connections = path.with_suffix(""), {}
    with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        for view in views():
            for topic, message in messages_of(view.frame, parents).items():
                kind = message.__msgtype__
                if topic not in connections:
                    connections[topic] = bag.add_connection(topic, kind, typestore=STORE)
                data = STORE.serialize_cdr(message, kind)
                bag.write(connections[topic], view.frame.stamp_ns, data)
    if path.suffix:
        next(folder.glob("*.mcap")).rename(path)


def messages_of(frame, parents):
    def new(kind, *fields):
        return STORE.types[kind.replace("/", "/msg/")](*fields)

    def header(name):
        time = new("builtin_interfaces/Time", *divmod(frame.stamp_ns, 10**9))
        return new("std_msgs/Header", time, name)

    def image(pixels, encoding):
        rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(camera.height, -1)
        return new("sensor_msgs/Image", *start, encoding, 0, rows.shape[1], rows.ravel())

    def link(parent, child, pose):
        shift = new("geometry_msgs/Vector3", *pose[:3, 3])
        turn = new("geometry_msgs/Quaternion", *quaternion_of(pose[:3, :3]))
        transform = new("geometry_msgs/Transform", shift, turn)
        return new("geometry_msgs/TransformStamped", header(parent), child, transform)

    camera = frame.camera
    start = header(frame.frame_id), camera.height, camera.width
    lens = "plumb_bob", np.zeros(5), camera.matrix.ravel(), np.eye(3).ravel(), np.zeros(12)
    region = new("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    links = map(
        link, parents, [*parents[1:], frame.frame_id], [frame.poses[WORLD_FRAME], np.eye(4)]
    )
    return {
        "/tf": new("tf2_msgs/TFMessage", list(links)),
        SourceSettings.camera_info_topic: new(
            "sensor_msgs/CameraInfo", *start, *lens, 0, 0, region
        ),
        SourceSettings.color_topic: image(frame.color, "rgb8"),
        SourceSettings.depth_topic: image(frame.depth.values, "16UC1"),
    }
