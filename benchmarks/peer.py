"""Times Ultralytics for detection_speed.py, in an environment of its own. It is AGPL.

Its nano networks are built from their own configuration files, so no download is needed. Their
weights are random, which costs the network the same and leaves it no boxes to suppress.
"""

import json
import os
import shutil
import sys
import time

import numpy as np

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")


def load(name, runtime):
    """`predict` for frames of 16:9, at 640 x 384."""
    from ultralytics import YOLO  # Only now, when it has been told to stay offline.

    model, options = YOLO(f"{name}.yaml"), {"imgsz": (384, 640), "verbose": False}
    if runtime.startswith("cuda"):
        options |= {"device": 0, "quantize": int(runtime[-2:])}
    else:
        exported = model.export(format=runtime, imgsz=options["imgsz"], device="cpu")
        model, options["device"] = YOLO(shutil.move(exported, f"timed-{exported}"), "detect"), "cpu"
    return lambda frame: model.predict(frame, **options)


def main():
    """Answers each line `name runtime frames.npy` with that many times, in seconds."""
    answers, sys.stdout, loaded = sys.stdout, sys.stderr, {}
    for line in sys.stdin:
        name, runtime, frames = line.split()
        if (name, runtime) not in loaded:
            loaded[name, runtime] = load(name, runtime)
        times = []
        for frame in np.load(frames):
            start = time.perf_counter()
            loaded[name, runtime](frame)
            times.append(time.perf_counter() - start)
        print("times", json.dumps(times), file=answers, flush=True)


if __name__ == "__main__":
    main()
