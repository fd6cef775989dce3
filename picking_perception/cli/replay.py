"""`replay`: every frame of a recording through the pipeline."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from picking_perception.cli.options import add_settings_options, settings_from


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "recording",
        type=Path,
        metavar="RECORDING",
        help="A ROS 2 or ROS 1 bag, a RealSense recording or an RGB-D folder.",
    )
    for option, metavar, summary in (
        ("--jsonl", "FILE", "Write a line of JSON for each frame."),
        ("--summary", "FILE", "Write the counts, sizes and faults as JSON."),
        ("--report", "DIR", "Write an HTML page."),
        ("--output-bag", "BAG", "Write the node's messages to a new bag folder or .mcap file."),
        ("--detections", "FILE", "Take the boxes from a COCO results list, not from the model."),
    ):
        parser.add_argument(option, type=Path, metavar=metavar, help=summary)
    parser.add_argument("--target-frame", metavar="NAME", help="Give results in this /tf frame.")
    parser.add_argument("--no-tracking", action="store_true", help="Judge each frame alone.")
    add_settings_options(parser)


def run(args: Namespace) -> None:
    # Imported here so that --help does not wait for NumPy and OpenCV.
    import cv2

    from picking_perception.replay.outputs import Destinations
    from picking_perception.replay.run import replay

    settings = settings_from(args)
    if args.target_frame is not None:
        settings = settings.updated({"target_frame": args.target_frame})
    if args.no_tracking:
        settings = settings.updated({"tracking": False})
    destinations = Destinations(args.jsonl, args.summary, args.report, args.output_bag)
    destinations.check(args.recording, [args.detections, args.config, Path(settings.model)])
    cv2.setNumThreads(1)  # The stages already run side by side, and its idle threads spin.
    summary = replay(args.recording, settings, destinations, args.detections)
    lost = f" ({summary['lost_frames']} more lost)" if summary["lost_frames"] else ""
    statuses = ", ".join(f"{count} {status}" for status, count in summary["statuses"].items())
    print(
        f"frames: {summary['frames']}{lost}, fruit: {summary['fruit_count']}"
        + (f" ({statuses})" if statuses else "")
    )
