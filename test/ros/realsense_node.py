"""The node, with the SDK's software device plugged in while the file `plugged` is there."""

import runpy
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pyrealsense2

from picking_perception.cli.main import main
from picking_perception.simulation import d435_color
from picking_perception.sources.realsense import live, sdk

helpers = runpy.run_path(Path(__file__).parents[1] / "sources" / "software_camera.py")
context, plugged = sdk.usb_context(), []
# A context lists a software device for as long as someone holds the news of it.
context.set_devices_changed_callback(lambda news: plugged.append(news.get_new_devices()))


def run_camera():
    while not Path("plugged").exists():
        time.sleep(0.02)
    shots, lens = np.load("shots.npz"), d435_color()
    colors, depths = shots["colors"], shots["depths"] * 10
    device = helpers["SoftwareCamera"](pyrealsense2, lens, lens, np.eye(4), unit=1e-4, serial="42")
    device.device.add_to(context)
    for count in range(10_000):
        if Path("plugged").exists() and all(s.get_active_streams() for s in device.sensors):
            device.send(colors[count % 2], depths[count % 2], time.monotonic() * 1e3)
        time.sleep(0.1)


live.usb_context = lambda: context
threading.Thread(target=run_camera, daemon=True).start()
sys.exit(main())
