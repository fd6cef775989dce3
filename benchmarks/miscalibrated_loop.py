"""Picks a simulated row with the camera's mount turned, runs `calibrate`, and picks it again.

python -m benchmarks.miscalibrated_loop [--degrees 1.5] [--seed N]
"""

import argparse
import json
import math
import secrets

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.calibration_accuracy import sweep_of, trial
from benchmarks.closed_loop import MOUNTS, pick_row, score
from picking_perception.core.geometry import inverted, rigid
from picking_perception.settings import Settings
from picking_perception.simulation.sweep import Miscalibration
from picking_perception.simulation.troubles import Troubles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--degrees", type=float, default=1.5)
    parser.add_argument("--length", type=float, default=1.5, help="Of the row, in metres.")
    parser.add_argument("--mount", choices=MOUNTS, default="wrist")
    parser.add_argument("--seed", type=int, default=10**6 + secrets.randbelow(10**9))
    args = parser.parse_args()

    def pick(title: str, settings: Settings, mount_error: np.ndarray) -> None:
        row = pick_row(settings, Troubles(), args.mount, args.seed, args.length, mount_error)
        print(title, json.dumps(score([row])), flush=True)

    error = Miscalibration.drawn(args.seed, angle=math.radians(args.degrees), shift=0)
    pick("before", Settings(threads=1), error.mount_error)
    sweep = sweep_of("wrist" if args.mount == "wrist" else "held", args.seed + 1)
    if isinstance(found := trial(sweep, error), str):
        raise SystemExit(found)
    turn = Rotation.from_quat(found["rotation"]).as_rotvec()
    left = inverted(sweep.true_mount) @ rigid(np.array(found["translation"]), turn)
    pasted = {name: found[name] for name in ("hand_eye_error", "depth_correction", "time_offset")}
    print("calibrate gave", json.dumps(pasted))
    pick("after", Settings(threads=1, **pasted), left)


if __name__ == "__main__":
    main()
