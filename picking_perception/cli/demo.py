"""`picking-perception demo`: a simulated pass along a row, scored against its exact truth."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from tqdm import tqdm

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.arrays import Image
from picking_perception.core.errors import InputError, SettingsError
from picking_perception.core.frame import Depth, Frame
from picking_perception.core.reasons import Status
from picking_perception.detection.loading import load_model
from picking_perception.evaluation.spatial import error_statistics
from picking_perception.perceiver import FramePerceiver
from picking_perception.reporting.annotate import annotate_targets
from picking_perception.reporting.text import text_table
from picking_perception.settings import Settings
from picking_perception.simulation import WORLD_FRAME
from picking_perception.simulation.bags import frame_records, write_bag
from picking_perception.simulation.demo import STEP, Answer, Comparison, drive
from picking_perception.sources.images import write_image

if TYPE_CHECKING:
    from picking_perception.simulation.rig.stepped_node import SteppedNode

_MOST_FRAMES = 10_000
_BAG, _RECORDED_FRAMES = "demo.mcap", 10


def add_arguments(parser: ArgumentParser) -> None:
    add_settings_options(parser)
    parser.add_argument("--frames", type=int, default=30, help="Default: %(default)s.")
    parser.add_argument("--seed", type=int, default=0, help="Each seed grows another row.")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("out"),
        metavar="DIR",
        help="For results. Default: out.",
    )
    parser.add_argument("--no-ros", action="store_true", help="Call the pipeline, not the node.")


def run(args: Namespace) -> None:
    if not 1 <= args.frames <= _MOST_FRAMES or args.seed < 0:
        raise InputError(f"--frames must be from 1 to {_MOST_FRAMES}, and --seed 0 or more")
    settings = settings_from(args).updated({"target_frame": WORLD_FRAME})
    if others := [name for name in settings.needed_frames if name != WORLD_FRAME]:
        raise SettingsError(f"the demo has only the frame {WORLD_FRAME}, not {', '.join(others)}")
    model = load_model(settings.model)
    args.out.mkdir(parents=True, exist_ok=True)
    with_ros = not args.no_ros and find_spec("rclpy") is not None
    route = "the real ROS 2 node, over DDS on loopback" if with_ros else "the pipeline, without ROS"
    print(f"The scene is simulated: {args.frames} frames, {100 * STEP:g} cm apart, along a row.")
    print(f"They go through {route}; the model '{model.name}' detects.", flush=True)

    views = drive(args.seed, args.frames)
    offers: list[Comparison] = []
    recorded: list[Frame] = []
    with ExitStack() as stack:
        node = stack.enter_context(_node(settings)) if with_ros else None
        first = next(views)  # It is drawn while the node starts.
        if node:
            node.warm_up(first.frame)
        answer_to = node.answer if node else stack.enter_context(_pipeline(settings))
        for view in tqdm(chain([first], views), total=args.frames, leave=False, disable=None):
            answer = answer_to(view.frame)
            recorded = [*recorded, view.frame][-_RECORDED_FRAMES:]
            compared = [Comparison.of(sighting, view) for sighting in answer.sightings]
            offers += [each for each in compared if each.sighting.status is Status.PICKABLE]

    _print_targets(compared)
    _print_score(offers)
    pictures = {"demo.jpg": answer.picture}
    if view.frame.depth is not None:
        pictures["demo_depth.jpg"] = _depth_picture(view.frame.depth)
    for name, picture in pictures.items():
        write_image(args.out / name, picture)
    print("Pictures of the last frame:", ", ".join(str(args.out / name) for name in pictures))
    _write_bag(args.out / _BAG, recorded)
    print(f"The last {len(recorded)} frames, for `replay`: {args.out / _BAG}")


def _write_bag(path: Path, frames: list[Frame]) -> None:
    records = (record for frame in frames for record in frame_records(frame, WORLD_FRAME))
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        next(write_bag(Path(folder) / "bag", records).glob("*.mcap")).replace(path)


@contextmanager
def _node(settings: Settings) -> Iterator["SteppedNode"]:
    try:
        from picking_perception.simulation.rig.rig import Rig
        from picking_perception.simulation.rig.stepped_node import SteppedNode
    except ModuleNotFoundError as error:
        raise InputError(
            f"ROS 2 is here without {error.name}: install the package's dependencies with rosdep, "
            "or pass --no-ros"
        ) from error
    with Rig() as rig:
        yield SteppedNode(rig, settings, pictures=True)


@contextmanager
def _pipeline(settings: Settings) -> Iterator[Callable[[Frame], Answer]]:
    with FramePerceiver(settings) as perceiver:

        def answer_to(frame: Frame) -> Answer:
            targets = perceiver.perceive(frame)
            return Answer.from_targets(targets, annotate_targets(frame, targets))

        yield answer_to


def _print_targets(compared: list[Comparison]) -> None:
    print(f"\nThe last frame's fruit, best first, in the frame {WORLD_FRAME}:\n")
    header = "id", "status", "x (m)", "y (m)", "z (m)", "error (mm)", "diameter (mm)", "true (mm)"
    rows = [
        (
            each.sighting.id,
            each.sighting.status.value,
            *each.sighting.center,
            Decimal(f"{1000 * np.linalg.norm(each.offset):.1f}"),
            round(1000 * each.sighting.diameter),
            round(1000 * each.true_diameter),
        )
        for each in compared
    ]
    print(text_table(header, rows))


def _print_score(offers: list[Comparison]) -> None:
    if not offers:
        print("\nNo fruit was pickable in any frame.")
        return
    errors = error_statistics(np.array([each.offset for each in offers]))
    print(
        f"\nOver all frames there were {errors.count} pickable targets. Against the simulated "
        f"truth, their\nmedian error is {1000 * errors.median:.1f} mm, and "
        f"{errors.within_tolerance:.1%} are within 10 mm."
    )


def _depth_picture(depth: Depth) -> Image:
    """Blue is near, red is 1.5 m or more, and black is a hole."""
    shades = cv2.convertScaleAbs(depth.values, alpha=255 / 1.5 * depth.metres_per_unit)
    picture = cv2.cvtColor(cv2.applyColorMap(shades, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    picture[depth.values == 0] = 0
    return picture
