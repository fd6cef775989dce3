"""`calibrate`: the camera's mount, clock offset and depth scale, from a bag of still fruit."""

import json
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.errors import InputError
from picking_perception.core.files import whole_file


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "recording",
        type=Path,
        metavar="RECORDING",
        help="A bag with /tf, in which the camera moves and turns before still fruit.",
    )
    for option, summary in (
        ("--target-frame", "The /tf frame in which the fruit are still."),
        ("--mount-frame", "The /tf frame that the camera is fixed to."),
    ):
        parser.add_argument(option, required=True, metavar="NAME", help=summary)
    parser.add_argument(
        "--held",
        action="store_true",
        help="The camera stands, and the arm moves a fruit. --target-frame is then the gripper's.",
    )
    parser.add_argument(
        "--camera-frame",
        metavar="NAME",
        help="The frame whose joint is printed. Default: the driver's root, such as camera_link.",
    )
    for option, summary in (
        ("--json", "Write the result as JSON."),
        ("--detections", "Take the boxes from a COCO results list, not from the model."),
    ):
        parser.add_argument(option, type=Path, metavar="FILE", help=summary)
    add_settings_options(parser)


def run(args: Namespace) -> None:
    # Imported here so that --help does not wait for NumPy and OpenCV.
    from picking_perception.calibration.run import calibrate
    from picking_perception.calibration.solve import Task
    from picking_perception.core.detections import Detections
    from picking_perception.core.frame import Frame
    from picking_perception.detection.detector import Detector
    from picking_perception.detection.loading import model_for
    from picking_perception.replay.given import read_detections
    from picking_perception.replay.outputs import Destinations

    settings = settings_from(args)
    task = Task(
        target_frame=args.target_frame.lstrip("/"),
        mount_frame=args.mount_frame.lstrip("/"),
        is_held=args.held,
        camera_frame=args.camera_frame and args.camera_frame.lstrip("/"),
    )
    if not (task.target_frame and task.mount_frame):
        raise InputError("--target-frame and --mount-frame must each name a frame on /tf")
    inputs = [args.detections, args.config, Path(settings.model)]
    Destinations(summary=args.json).check(args.recording, inputs)
    with ExitStack() as stack:
        if args.detections:
            crop = model_for(settings).crop
            given = defaultdict(Detections.empty, read_detections(args.detections, crop.labels))
        else:
            detector = stack.enter_context(Detector(settings))
            crop = detector.model.crop

        def find(frame: Frame) -> Detections:
            return given[frame.index] if args.detections else detector.detect(frame.color)

        calibration = calibrate(args.recording, task, settings, crop, find)
    if args.json:
        with whole_file(args.json) as partial:
            partial.write_text(f"{json.dumps(calibration.record(), indent=1)}\n")
    print(calibration.text())
