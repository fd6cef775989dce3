"""`doctor`: what is installed, what will run, and how to mend what will not."""

import importlib
import platform
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from importlib import metadata

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.errors import InferenceError, PickingError
from picking_perception.detection.runtimes import cache
from picking_perception.detection.runtimes.engine_cache import forget_failed_builds
from picking_perception.reporting.text import text_table
from picking_perception.settings import Settings

Finding = tuple[str, str, str]
"""A verdict (ok, absent, warning or FAULT), its subject, and the detail or cure."""

_REQUIRED = ("PIL", "jinja2", "lz4", "onnx", "orjson", "pycocotools", "rosbags", "tqdm")
"""colcon installs none of them."""
_OPTIONAL = (
    ("rclpy", "the node needs ROS 2: source its setup.bash, or run `make demo` for a stand-in"),
    ("vision_msgs.msg", "the node needs it: sudo apt install ros-$ROS_DISTRO-vision-msgs"),
    ("tf2_msgs.msg", "the node needs it: sudo apt install ros-$ROS_DISTRO-tf2-msgs"),
    (
        "pyrealsense2",
        "to open a RealSense directly, install the [realsense] extra and libusb-1.0-0",
    ),
)
_RIVALS = ("onnxruntime(-gpu)?", r"opencv(-contrib)?-python(-headless)?")
"""Packages that install over each other's files."""


def add_arguments(parser: ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group()
    task.add_argument(
        "--build",
        action="store_true",
        help="Build and check the engines for every frame shape now, even any that failed.",
    )
    task.add_argument(
        "--report",
        action="store_true",
        help="Check every runtime against the CPU, time it, and print a result for a bug report.",
    )
    add_settings_options(parser)


def run(args: Namespace) -> None:
    settings = settings_from(args)
    if args.build or args.report:
        forget_failed_builds()
    if args.report:
        from picking_perception.cli.bug_report import bug_report

        text, faults = bug_report(settings)
        print(text)
    else:
        faults = _examine(settings, build=args.build)
    if faults:
        raise PickingError(faults[0])


def _examine(settings: Settings, *, build: bool) -> list[str]:
    findings = list(_installation())
    if all(verdict != "FAULT" for verdict, _, _ in findings):
        findings += [*_runtimes(settings), *_choice(settings, build=build)]
    print(text_table(["", "what", "detail"], findings))
    return [detail for verdict, _, detail in findings if verdict == "FAULT"]


def _installation() -> Iterator[Finding]:
    import cv2
    import numpy

    versions = f"{platform.python_version()}, NumPy {numpy.__version__}, OpenCV {cv2.__version__}"
    yield "ok", "Python", f"{versions}, on {platform.machine()}"
    installed = {d.name.lower().replace("_", "-") for d in metadata.distributions() if d.name}
    for pattern in _RIVALS:
        if len(rivals := sorted(name for name in installed if re.fullmatch(pattern, name))) > 1:
            yield (
                "warning",
                " and ".join(rivals),
                "they share files: uninstall all, then install one",
            )
    if fault := cache.why_unwritable():
        yield "warning", "cache", f"each start prepares its networks anew, so {cache.CURE}: {fault}"
    for module in _REQUIRED:
        if error := _import_error(module):
            yield "FAULT", module, f"{error}; run rosdep and the pip line of docs/install.md"
    for module, cure in _OPTIONAL:
        error, name = _import_error(module), module.removesuffix(".msg")
        yield ("absent", name, f"{error}; {cure}") if error else ("ok", name, "")


def _import_error(module: str) -> ImportError | None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        return error
    return None


def _runtimes(settings: Settings) -> Iterator[Finding]:
    from picking_perception.detection.detector import Detector
    from picking_perception.detection.runtimes.catalogue import RUNTIMES

    for runtime in RUNTIMES:
        try:
            with Detector(settings.updated({"runtime": runtime.name})) as detector:
                yield (
                    "ok",
                    f"runtime {runtime.name}",
                    f"runs {detector.model.name} in {detector.precision}",
                )
        except InferenceError as error:
            yield "absent", f"runtime {runtime.name}", str(error)


def _choice(settings: Settings, *, build: bool) -> Iterator[Finding]:
    from picking_perception.perceiver import load_detector

    try:
        with load_detector(settings) as detector:
            yield "ok", "will run", f"{detector.runtime_name}: {detector.runtime_reason}"
            yield from (("warning", "GPU", warning) for warning in detector.warnings)
            for each in filter(None, (detector, detector.mapper) if build else ()):
                for size in each.model.input_sizes:
                    each.network_at(size).close()
                    yield (
                        "ok",
                        "input {}x{}".format(*size),
                        f"built and checked for {each.model.name}",
                    )
    except InferenceError as error:
        yield "FAULT", "will run", str(error)
