"""`doctor --report`: this machine and how each runtime fares on it, with nothing personal."""

import getpass
import os
import platform
import re
import socket
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import cv2
import numpy as np

from picking_perception.core.resources import version
from picking_perception.detection.comparison import FRAME_SIZE, Agreement, Trial, trials
from picking_perception.detection.loading import model_for
from picking_perception.detection.model import shipped_models
from picking_perception.detection.reference import WRONG_RESULTS
from picking_perception.detection.runtimes.catalogue import (
    driver_version,
    gpu_identity,
    gpu_is_present,
)
from picking_perception.detection.runtimes.processor import processor_facts
from picking_perception.reporting.text import text_table
from picking_perception.settings import Settings

_LIBRARIES = re.compile(
    r"tensorrt(-rtx)?(-cu\d+)?(-bindings)?|cuda-bindings|nvidia-cudnn-cu\d+|torch|onnx"
    r"|onnxruntime(-gpu)?|openvino"
)
_STOCK_NAMES = ("root", "ubuntu", "nvidia", "jetson", "localhost")
"""They tell of nobody, and messages need the words."""
_LONGEST_CAUSE = 400


def bug_report(settings: Settings) -> tuple[str, list[str]]:
    """The text, and the faults that it shows."""
    model = model_for(settings)
    tried = list(trials(settings, lambda doing: print(doing, file=sys.stderr)))
    name = settings.model if settings.model in shipped_models() else "a model of the user's own"
    results, faults = _results(tried, settings.min_score or model.threshold)
    lines = [
        *_machine(),
        "model: {}, on frames of {}x{}".format(name, *FRAME_SIZE),
        "",
        *results,
        *_causes(tried),
        "",
        f"result: {'; '.join(faults) or 'ok'}",
    ]
    return anonymous("\n".join(lines)), faults


def anonymous(text: str) -> str:
    """Without the home folder, and without the names of the user and the computer."""
    home = os.path.expanduser("~").rstrip("/")  # noqa: PTH111
    text = re.sub(rf"{re.escape(home)}\b", "~", text) if home else text
    text = re.sub(r"/home/[^/\s]+", "~", text)
    names = {socket.gethostname(): "HOST"}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        names[getpass.getuser()] = "USER"
    for name, mask in names.items():
        if name and name not in _STOCK_NAMES:
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", mask, text)
    return text


def _machine() -> Iterator[str]:
    system = platform.system()
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    with suppress(OSError):
        release = Path("/etc/nv_tegra_release").read_text().removeprefix("# ").split(",")
        system += f", Jetson Linux {','.join(release[:2])}"
    ros = os.environ.get("ROS_DISTRO", "not sourced")
    yield f"picking-perception {version()}, {system}, Python {platform.python_version()}, ROS {ros}"
    cpu = processor_facts().get("model name", "")
    yield f"CPU: {len(os.sched_getaffinity(0))} cores, {platform.machine()} {cpu}".rstrip()
    yield f"GPU: {gpu_identity()}; driver: {driver_version()}" if gpu_is_present() else "GPU: none"
    installed = {"numpy": np.__version__, "opencv": cv2.__version__}
    if tensorrt := sys.modules.get("tensorrt"):  # The one in use, which apt may have installed.
        installed["tensorrt"] = tensorrt.__version__
    for each in metadata.distributions():
        if _LIBRARIES.fullmatch(name := (each.name or "").lower().replace("_", "-")):
            installed.setdefault(name, each.version)  # The first is the one that is imported.
    yield ", ".join(f"{name} {installed[name]}" for name in sorted(installed))


def _results(tried: Sequence[Trial], min_score: float) -> tuple[list[str], list[str]]:
    working = [trial for trial in tried if not trial.fault]
    if not working or working[-1].runtime.on_gpu:
        return [], ["no CPU runtime works to compare with: pip install openvino"]
    exact, rows, faults = working[-1], [], []
    for trial in working:
        alike = Agreement.between(trial.found, exact.found, min_score)
        median, worst = np.percentile(1000 * np.array(trial.seconds), (50, 100)).tolist()
        rows.append([trial.name, alike.boxes, alike.masks, alike.scene, median, worst])
        if not alike.is_enough:
            faults.append(f"{trial.name} differs from {exact.name}")
    if all(boxes is None for _, boxes, *_ in rows):
        faults.append("the model finds nothing in the picture, so no boxes were compared")
    if gpu_is_present() and not any(trial.runtime.on_gpu for trial in working):
        faults.append("there is a GPU, but no runtime can use it")
    faults += [
        f"{trial.name} is refused" for trial in tried if WRONG_RESULTS in (trial.fault or "")
    ]
    header = ["runtime", "boxes", "masks", "scene", "median ms", "worst ms"]
    return [f"shares that agree with {exact.name}:", text_table(header, rows, digits=2)], faults


def _causes(tried: Sequence[Trial]) -> Iterator[str]:
    failed = defaultdict(list)
    for trial in tried:
        if trial.fault:
            # Cut only afterwards, or half of a name might be left.
            failed[anonymous(" ".join(trial.fault.split()))[:_LONGEST_CAUSE]].append(trial.name)
    return (f"not {', '.join(names)}: {cause}" for cause, names in failed.items())
