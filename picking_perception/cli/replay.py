"""`replay`: every frame of a recording through the pipeline."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from picking_perception.cli.options import add_settings_options, settings_from


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "recording",
        type=Path,
        metavar="RECORDING",
        help="A ROS 2 or ROS 1 bag, a RealSense recording, an RGB-D folder or a pick log.",
    )
    for option, metavar, summary in (
        ("--jsonl", "FILE", "Write a line of JSON for each frame."),
        ("--summary", "FILE", "Write the counts, sizes and faults as JSON."),
        ("--report", "DIR", "Write an HTML page."),
        ("--csv", "FILE", "Write a row for each fruit of the near row."),
        ("--row-csv", "FILE", "Write the count and the size grades of each section of the row."),
        ("--pictures", "DIR", "Write each frame with its targets, at full size."),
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
    from picking_perception.reporting.text import tally

    settings = settings_from(args)
    if args.target_frame is not None:
        settings = settings.updated({"target_frame": args.target_frame})
    if args.no_tracking:
        settings = settings.updated({"tracking": False})
    destinations = Destinations(
        args.jsonl,
        args.summary,
        args.report,
        args.output_bag,
        args.csv,
        args.row_csv,
        args.pictures,
    )
    destinations.check(args.recording, [args.detections, args.config, Path(settings.model)])
    cv2.setNumThreads(1)  # The stages already run side by side, and its idle threads spin.
    summary = replay(args.recording, settings, destinations, args.detections)
    lost = f" ({summary['lost_frames']} more lost)" if summary["lost_frames"] else ""
    statuses = tally(summary["statuses"])
    print(
        f"frames: {summary['frames']}{lost}, fruit: {summary['fruit_count']}"
        + (f" ({statuses})" if statuses else "")
    )
    left_out = summary["left_out"]
    if any(left_out.values()):
        print(
            f"not counted: {left_out['beyond_row']} beyond the near row, "
            f"{left_out['barely_seen']} that barely show"
        )
    if log := summary["pick_log"]:
        outcomes = f" ({tally(log['outcomes'])})" if log["outcomes"] else ""
        print(f"attempts: {len(log['attempts'])}{outcomes}")
    for note in summary["notes"]:
        print(note)
