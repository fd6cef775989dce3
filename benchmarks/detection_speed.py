"""Checks every runtime that works here against the CPU's results, and times it beside Ultralytics.

    python benchmarks/detection_speed.py [--peer PYTHON] [--frames RGBD_FOLDER] [--labels DATA]

It needs no network. PYTHON is the interpreter of an environment that has ultralytics, onnx,
onnxslim, onnxruntime and openvino. Contestants take turns, so that a busy moment hits them alike.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from picking_perception.detection.detector import Detector
from picking_perception.detection.runtimes.catalogue import RUNTIMES, compute_capability
from picking_perception.detection.settings import DetectionSettings
from picking_perception.detections import box_iou
from picking_perception.errors import InferenceError
from picking_perception.reporting.text import text_table
from picking_perception.settings import Settings
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row, grow_orchard
from picking_perception.sources.recording import recorded_frames

SIZES = ((848, 480), (1280, 720), (1920, 1080))
ROUNDS, FRAMES_A_ROUND = 5, 20
HERE = Path(__file__).resolve().parent


def working_detectors(**settings):
    for runtime in RUNTIMES:
        for precision in ("fp16" if runtime.on_gpu else "int8", "fp32"):
            try:
                chosen = DetectionSettings(runtime=runtime.name, precision=precision, **settings)
                yield f"{runtime.name} {precision}", Detector(chosen)
            except InferenceError as error:
                print(error, file=sys.stderr)


def agreement(detector, cpu, images):
    """The share of the CPU's sure boxes that the detector gives too."""
    hits = []
    for image in images:
        expected = cpu.detect(image)
        sure = expected.boxes[expected.scores > cpu.min_score + 0.1]
        hits += list(box_iou(sure, detector.detect(image).boxes).max(axis=1, initial=0) > 0.8)
    return float(np.mean(hits))


def validation_ap50(labels):
    from picking_perception.datasets.load import load_data_set
    from picking_perception.evaluation.detection import LOWEST_SCORE, evaluate

    data = load_data_set(labels)
    detectors = working_detectors(min_score=LOWEST_SCORE)
    return {name: evaluate(detector, data.val or data.train).ap50 for name, detector in detectors}


def our_timer(detector):
    def time_frames(file):
        times = []
        for image in np.load(file):
            start = time.perf_counter()
            detector.detect(image)
            times.append(time.perf_counter() - start)
        return times

    return time_frames


def peer_timer(peer, name, runtime):
    def time_frames(file):
        print(name, runtime, file.name, file=peer.stdin, flush=True)
        return json.loads(next(line for line in peer.stdout if line.startswith("times "))[6:])

    return time_frames


def race(timers, file):
    """Each contestant's median and p99, in milliseconds. The first round only warms up."""
    times = {name: [] for name in timers}
    for turn in range(ROUNDS + 1):
        for name, timer in timers.items():
            time.sleep(0.2)  # Lets the last contestant's threads stop spinning.
            taken = timer(file)
            times[name] += taken if turn else []
    return {name: np.percentile(1000 * np.array(t), (50, 99)).tolist() for name, t in times.items()}


def main(args, folder):
    if args.frames:
        frames = list(recorded_frames(args.frames, Settings(), print))
    else:
        view = SimulatedCamera(0, d435_color(*SIZES[-1])).view(grow_orchard(seed=0), facing_row(1))
        frames = [view.frame]
    detectors = dict(working_detectors())
    images = [frame.color for frame in frames]
    ap50 = validation_ap50(args.labels) if args.labels else {}
    checks = [
        [n, agreement(d, detectors["cpu fp32"], images), ap50.get(n)] for n, d in detectors.items()
    ]
    print(text_table(["runtime", "boxes as cpu fp32", "AP50"], checks), end="\n\n")

    timers = {name: our_timer(detector) for name, detector in detectors.items()}
    if args.peer:
        command = [args.peer.absolute(), HERE / "peer.py"]
        pipe = subprocess.PIPE
        peer = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=folder)
        runtimes = ["cuda-fp16", "cuda-fp32"] if compute_capability() else ["onnx", "openvino"]
        for name in ("yolo11n", "yolo26n"):
            timers |= {f"Ultralytics {name} {r}": peer_timer(peer, name, r) for r in runtimes}
    rows = {name: [name] for name in timers}
    for size in SIZES:
        resized = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]
        np.save(folder / "frames.npy", [resized[n % len(resized)] for n in range(FRAMES_A_ROUND)])
        for name, figures in race(timers, folder / "frames.npy").items():
            rows[name] += figures
    header = ["ms a frame", *(title for w, h in SIZES for title in (f"{w}x{h}", "p99"))]
    print(text_table(header, rows.values(), digits=1))
    if args.frames:
        print("\nreplay at 848x480", flush=True)
        subprocess.run([sys.executable, HERE / "replay_speed.py", args.frames], check=True)
    if any(share < 0.9 for _, share, _ in checks):
        sys.exit("a runtime's boxes differ from the CPU's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--peer", type=Path, metavar="PYTHON", help="Without it, only ours are timed."
    )
    parser.add_argument(
        "--frames", type=Path, metavar="RGBD_FOLDER", help="Default: a simulated frame."
    )
    parser.add_argument(
        "--labels", type=Path, metavar="DATA", help="Also score each runtime's AP50."
    )
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
