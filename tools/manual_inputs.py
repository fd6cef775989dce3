"""Simulated stand-ins for the recordings, photos, labels and models that the manual names."""

import json
import shutil
from dataclasses import replace
from functools import cache

from picking_perception.detection.card import read_card
from picking_perception.detection.model import shipped_models
from picking_perception.reporting.video import video_frames
from picking_perception.simulation import WORLD_FRAME, SimulatedCamera, grow_orchard
from picking_perception.simulation.bags import frame_records, write_bag
from picking_perception.simulation.demo import drive
from picking_perception.simulation.robot import Robot
from picking_perception.simulation.sweep import Miscalibration, Sweep
from picking_perception.simulation.sweep_bag import write_sweep_bag
from picking_perception.sources.images import IMAGE_SUFFIXES, write_image
from picking_perception.sources.photos import VIDEO_SUFFIXES

FRAMES = 4
OWN_MODEL = "tomato"
"""Stands in for a model that the user has trained: it has classes to grade by."""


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
    parent = getattr(arguments, "target_frame", None) or WORLD_FRAME
    frames = (replace(v.frame, poses={parent: v.frame.poses[WORLD_FRAME]}) for v in views())
    folder = write_bag(path.with_suffix(""), (r for f in frames for r in frame_records(f, parent)))
    if path.suffix:
        next(folder.glob("*.mcap")).rename(path)
