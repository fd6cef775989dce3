"""The node, with a runtime that builds, hangs or fails while a file of that name is there."""

import sys
import time
from pathlib import Path

from picking_perception.cli.main import main
from picking_perception.core.errors import InferenceError
from picking_perception.detection.detector import Detector
from picking_perception.ros import head_start

load, detect = Detector.__init__, Detector.detect


def wait_while(name):
    while Path(name).exists():
        time.sleep(0.02)


def troubled_load(detector, settings, on_progress, **options):
    if not Path("built").exists():
        on_progress("building an engine")
        while not Path("built").exists():
            time.sleep(0.02)
    load(detector, settings, on_progress, **options)
    detector.warnings, detector.is_broken = ("a GPU is present but unused",), False


def troubled_detect(detector, image):
    wait_while("hang")
    if Path("slow").exists():
        time.sleep(0.3)
    if Path("bug").exists():
        raise ZeroDivisionError
    # Like a lost CUDA context, this lasts until the runtime is loaded anew.
    detector.is_broken |= Path("fail").exists()
    if detector.is_broken:
        raise InferenceError("the GPU has fallen off the bus")
    return detect(detector, image)


Detector.__init__, Detector.detect = troubled_load, troubled_detect
head_start.gpu_is_present = lambda: True
sys.exit(main())
