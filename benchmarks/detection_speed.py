"""Checks every runtime that works here against the CPU's results, and times it beside Ultralytics.

    python -m benchmarks.detection_speed [--peer PYTHON] [--frames RGBD_FOLDER] [--labels DATA]

It needs no network. PYTHON is the interpreter of an environment that has Ultralytics 8.4, and for
a CPU also onnx, onnxslim, onnxruntime, openvino and nncf. Contestants take turns, so that a busy
moment hits them alike. The package need not be installed: torch's runtime needs only timm,
safetensors, OpenCV, Pillow and PyYAML beside torch. With `--frames`, `replay` is a contestant too.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks import replay_speed
from picking_perception.core.errors import PickingError
from picking_perception.detection.comparison import LEAST_AGREEMENT, Agreement
from picking_perception.detection.detector import Detector
from picking_perception.detection.loading import load_model
from picking_perception.detection.runtimes.catalogue import RUNTIMES, gpu_is_present
from picking_perception.detection.settings import DetectionSettings
from picking_perception.reporting.text import text_table
from picking_perception.settings import Settings
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row, grow_orchard

SIZES = ((848, 480), (1280, 720), (1920, 1080))
ROUNDS, FRAMES_A_ROUND, WARM_UP_FRAMES = 4, 25, 5
REPLAYED_FRAMES = 240
MOST_AP50_LOSS = 0.01
HERE = Path(__file__).resolve().parent


def working_detectors(model):
    """By name, with their settings. The last is the most exact: the CPU's in FP32."""
    found = {}
    for runtime in RUNTIMES:
        for precision in runtime.all_precisions(has_int8=True):
            name = f"{runtime.name} {precision}"
            settings = Settings(model=model, runtime=runtime.name, precision=precision)
            try:
                found[name] = Detector(settings), settings
            except (PickingError, ImportError) as error:
                print(f"not {name}: {error}", file=sys.stderr)
    return found


def agreement(detector, yardstick, images):
    """The share of either's sure boxes that the other gives too."""
    found, expected = ([each.detect(image) for image in images] for each in (detector, yardstick))
    if (share := Agreement.between(found, expected, yardstick.min_score).boxes) is None:
        sys.exit("the model finds nothing in these frames: give --frames that show its crop")
    return share


def ap50_scores(found, labels):
    from picking_perception.datasets.load import load_data_set
    from picking_perception.evaluation.detection import LOWEST_SCORE, evaluate

    data, scores = load_data_set(labels), {}
    for name, (_, settings) in found.items():
        with Detector(settings.updated({"min_score": LOWEST_SCORE})) as detector:
            scores[name] = evaluate(detector, data.val or data.train).ap50
    return scores


def check(found, images, labels):
    """Prints how each runtime compares with the last, and returns the faults."""
    if not found:
        sys.exit("no runtime works")
    on_gpu = [name for name in found if any(r.on_gpu and r.name in name.split() for r in RUNTIMES)]
    *_, (best, (yardstick, _)) = found.items()
    if best in on_gpu:
        print("No CPU runtime is installed. Each runtime did reproduce the model's stored result.")
    ap50, rows = ap50_scores(found, labels) if labels else {}, []
    faults = ["there is a GPU, but no runtime uses it"] if gpu_is_present() and not on_gpu else []
    for name, (detector, _) in found.items():
        share = agreement(detector, yardstick, images)
        change = ap50[name] - ap50[best] if labels else None
        rows.append([name, share, ap50.get(name), change])
        if share < LEAST_AGREEMENT or (labels and name in on_gpu and change < -MOST_AP50_LOSS):
            faults.append(f"{name} differs from {best}")
    print(text_table(["runtime", f"boxes as {best}", "AP50", "change"], rows), end="\n\n")
    return faults


def our_times(detector, file, count):
    times = []
    for image in np.load(file, "r")[:count].copy():
        start = time.perf_counter()
        detector.detect(image)
        times.append(time.perf_counter() - start)
    return times


def peer_times(peer, name, runtime, file, count):
    """Or the cause of the peer's failure, as text."""
    print(name, runtime, file.name, count, file=peer.stdin, flush=True)
    for line in peer.stdout:
        if line.startswith("answer "):
            return json.loads(line.removeprefix("answer "))
    sys.exit("the peer's process has ended")


def peer_timers(python, folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    peer = subprocess.Popen([python.absolute(), HERE / "peer.py"], text=True, cwd=folder, **pipes)
    on_gpu, on_cpu = ["cuda-fp16", "cuda-fp32"], ["onnx", "openvino", "openvino-int8"]
    return {
        f"Ultralytics {name} {runtime}": partial(peer_times, peer, name, runtime)
        for name in ("yolo11n-seg", "yolo26n-seg")
        for runtime in (on_gpu if gpu_is_present() else on_cpu)
    }


def replay_times(bags, model, file, count):
    """The mean time of a frame from a bag to `--jsonl`, without start-up."""
    short, long = (replay_speed.measure(bag, [f"--model={model}"])[0] for bag in bags)
    return [(long - short) / REPLAYED_FRAMES]


def race(timers, file):
    """Each contestant's median and p99, in milliseconds. One that cannot start is struck off."""
    for name in list(timers):
        if isinstance(answer := timers[name](file, WARM_UP_FRAMES), str):
            print(f"not {name}: {answer}", file=sys.stderr)
            del timers[name]
    times = {name: [] for name in timers}
    for _ in range(ROUNDS):
        for name, timer in timers.items():
            time.sleep(0.2)  # Lets the last contestant's threads stop spinning.
            times[name] += timer(file, FRAMES_A_ROUND)
    return {name: np.percentile(1000 * np.array(t), (50, 99)).tolist() for name, t in times.items()}


def show_times(timers, images, folder, args):
    results = []
    for size in SIZES:
        resized = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images]
        np.save(folder / "frames.npy", [resized[n % len(resized)] for n in range(FRAMES_A_ROUND)])
        if args.frames:
            bags = replay_speed.write_bags(folder, args.frames, REPLAYED_FRAMES, size)
            timers["replay: from a bag to targets"] = partial(replay_times, bags, args.model)
        results.append(race(timers, folder / "frames.npy"))
    rows = [[name, *(figure for result in results for figure in result[name])] for name in timers]
    header = ["ms a frame", *(title for w, h in SIZES for title in (f"{w}x{h}", "p99"))]
    print(text_table(header, rows, digits=2))


def sample_images(recording):
    if recording:
        from picking_perception.sources.recording import recorded_frames

        frames = islice(recorded_frames(recording, Settings(), print), FRAMES_A_ROUND)
        return [frame.color for frame in frames]
    camera = SimulatedCamera(0, d435_color(*SIZES[-1]), stereo=None)
    return [camera.view(grow_orchard(seed=0), facing_row(1)).frame.color]


def main(args, folder):
    images, found = sample_images(args.frames), working_detectors(args.model)
    faults = check(found, images, args.labels)
    timers = {name: partial(our_times, detector) for name, (detector, _) in found.items()}
    if small_sizes := load_model(args.model).small_input_sizes:
        name, (_, settings) = next(iter(found.items()))
        largest = max(small_sizes[0])
        small = Detector(settings.updated({"largest_input": largest}))
        timers[f"{name}, largest_input {largest}"] = partial(our_times, small)
    show_times(timers | (peer_timers(args.peer, folder) if args.peer else {}), images, folder, args)
    sys.exit("; ".join(faults) or None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=DetectionSettings.model, help="Default: %(default)s.")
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
