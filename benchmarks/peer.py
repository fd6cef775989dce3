"""Times Ultralytics for detection_speed.py, in an environment of its own. It is AGPL.

Its nano segmentation networks are built from their own configuration files, so nothing is fetched.
Their weights are random, which costs the network the same and leaves it no boxes or masks to make.
It writes its exports into the working folder.
"""

import json
import logging
import os
import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np

SIZE = (384, 640)
CALIBRATION_FRAMES = 2

os.environ.update(
    YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR="."
)
sys.modules["openvino_telemetry"] = None  # Its converter and its quantizer report usage to Intel.
logging.disable(logging.INFO)


def calibration_set(frames):
    from ultralytics.utils import USER_CONFIG_DIR

    (USER_CONFIG_DIR / "Arial.ttf").touch()  # or reading a data set downloads this font
    Path("images").mkdir(exist_ok=True)
    for number, frame in enumerate(frames[:CALIBRATION_FRAMES]):
        cv2.imwrite(f"images/{number}.jpg", frame)
    data = {"path": str(Path.cwd()), "train": "images", "val": "images", "names": ["apple"]}
    Path("calibration.yaml").write_text(json.dumps(data))
    return "calibration.yaml"


def load(name, runtime, frames):
    """`predict` for frames of 16:9. `runtime` is cuda-fp16, cuda-fp32, or a format of export."""
    from ultralytics import YOLO  # Only now, when it has been told to stay offline.

    model, (kind, _, precision) = YOLO(f"{name}.yaml"), runtime.partition("-")
    if kind == "cuda":
        options = {"device": 0, "quantize": precision}
    else:
        int8 = {"quantize": precision, "data": calibration_set(frames)} if precision else {}
        exported = Path(model.export(format=kind, imgsz=SIZE, device="cpu", **int8))
        model = YOLO(shutil.move(exported, f"timed-{exported.name}"), "segment")
        options = {"device": "cpu"}
    return lambda frame: model.predict(frame, imgsz=SIZE, verbose=False, **options)


def main():
    """Answers each line `name runtime frames.npy count` with times in seconds, or an error."""
    answers, sys.stdout, loaded = sys.stdout, sys.stderr, {}
    for line in sys.stdin:
        name, runtime, file, count = line.split()
        frames, answer = np.load(file, "r")[: int(count)].copy(), []
        try:
            if (name, runtime) not in loaded:
                loaded[name, runtime] = load(name, runtime, frames)
            for frame in frames:
                start = time.perf_counter()
                loaded[name, runtime](frame)
                answer.append(time.perf_counter() - start)
        except Exception as error:  # such as a missing package, which other contestants don't need
            answer = repr(error)
        print("answer", json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
