"""Runs `calibrate` on simulated bags, with the shipped model detecting, and compares with truth.

    python benchmarks/calibration_accuracy.py wrist held wind poor speed

Each trial has a fresh orchard and sweep. Its mount is off by 3 degrees and 20 mm, its clock by
40 ms and its depth by 3%, each in a random direction.
"""

import argparse
import contextlib
import io
import json
import math
import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from picking_perception.cli.main import main as run_command
from picking_perception.simulation import SimulatedCamera, grow_orchard
from picking_perception.simulation.robot import Robot
from picking_perception.simulation.sweep import START_NS, Miscalibration, Sweep
from picking_perception.simulation.sweep_bag import write_sweep_bag

AHEAD = np.array([0, 0, 0.7])
GOAL, CLOCK_GOAL = 0.002, 0.004
WIND = 0.008
POOR_MOTIONS = {
    "slides along a line": {"travel": (0.2, 0, 0), "turn": (0, 0, 0)},
    "keeps to a floor": {"travel": (0.12, 0.08, 0), "turn": (0, 0, 0.3)},
    "turns on the spot": {"travel": (0, 0, 0)},
    "hardly moves": {"travel": (0.01,) * 3, "turn": (0.02,) * 3},
}
LONG_SECONDS = 600
_MEASURED = """
import sys, time
from picking_perception.cli.main import main
status = main(sys.argv[1:])
print(time.process_time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
sys.exit(status)
"""


@dataclass(frozen=True)
class ToAndFro(Sweep):
    """A sweep played forwards and backwards in turn, so that a long bag needs few renderings."""

    leg: float = 1.0

    def folded(self, seconds: float) -> float:
        return self.leg - abs(seconds % (2 * self.leg) - self.leg)

    def world_from_tool(self, seconds: float) -> np.ndarray:
        return super().world_from_tool(self.folded(seconds))


def sweep_of(kind: str, seed: int) -> Sweep:
    if kind == "held":  # The row stands back, so that the arm has room.
        return Sweep(Robot("base", 1.0), grow_orchard(seed, distance=(0.75, 1.2)), seed)
    return Sweep(Robot("wrist", 1.0), grow_orchard(seed, sway=WIND * (kind == "wind")), seed)


def error_of(seed: int) -> Miscalibration:
    return Miscalibration.drawn(seed, angle=math.radians(3), shift=0.02, clock=0.04, depth=0.03)


def command_for(bag: Path, sweep: Sweep) -> list[str]:
    frames = ["--target-frame", sweep.target_frame, "--mount-frame", sweep.mount_frame]
    held = ["--held"] if sweep.robot.mount == "base" else []
    result = ["--json", str(bag.with_suffix(".json"))]
    return ["calibrate", str(bag), *frames, *held, *result, "--set", "threads=1"]


def trial(sweep: Sweep, error: Miscalibration) -> dict | str:
    """The result, or the refusal."""
    with tempfile.TemporaryDirectory() as folder, io.StringIO() as said:
        frames = (view.frame for view in sweep.views(SimulatedCamera(sweep.seed)))
        bag = write_sweep_bag(Path(folder) / "bag", sweep, frames, error)
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            status = run_command(command_for(bag, sweep))
        if status:
            return said.getvalue().splitlines()[-1]
        return json.loads(bag.with_suffix(".json").read_text())


def errors(sweep: Sweep, result: dict) -> tuple[float, float, float, float]:
    """Of a fruit 0.7 m ahead, before and after; as stated; and of the clock."""
    error, mount = error_of(sweep.seed), sweep.true_mount
    true, measured = mount[:3, :3] @ AHEAD + mount[:3, 3], AHEAD / error.depth_correction
    before = (mount @ error.mount_error @ [*measured, 1])[:3]
    after = Rotation.from_quat(result["rotation"]).apply(measured * result["depth_correction"])
    return (
        math.dist(before, true),
        math.dist(after + result["translation"], true),
        result["hand_eye_error"],
        abs(result["time_offset"] - error.time_offset),
    )


def accuracy(kind: str, seeds: range) -> None:
    rows = []
    for seed in seeds:
        sweep = sweep_of(kind, seed)
        if isinstance(result := trial(sweep, error_of(seed)), str):
            print(f"seed {seed} refused: {result}", flush=True)
        else:
            rows.append(errors(sweep, result))
    print(f"\n{kind}: seeds {seeds[0]} to {seeds[-1]}, {len(seeds) - len(rows)} refused")
    if not rows:
        return
    before, after, stated, clock = np.array(rows).T
    for name, values, unit in (
        ("a fruit at 0.7 m, before", before, "mm"),
        ("a fruit at 0.7 m, after", after, "mm"),
        ("hand_eye_error", stated, "mm"),
        ("the clock, after", clock, "ms"),
    ):
        median, worst = 1000 * np.quantile(values, [0.5, 1])
        print(f"  {name}: median {median:.2f} {unit}, worst {worst:.2f} {unit}")
    for name, holds in (
        (f"within {1000 * GOAL:g} mm", after <= GOAL),
        (f"within {1000 * CLOCK_GOAL:g} ms", clock <= CLOCK_GOAL),
        ("within hand_eye_error", after <= stated),
    ):
        print(f"  {name}: {holds.sum()} of {len(holds)}", flush=True)


def poor(seed: int) -> None:
    for name, motion in POOR_MOTIONS.items():
        result = trial(replace(sweep_of("wrist", seed), frame_rate=3, **motion), error_of(seed))
        print(f"\nseed {seed}, {name}: {result if isinstance(result, str) else 'NOT REFUSED'}")


def speed(seed: int) -> None:
    short = sweep_of("wrist", seed)
    shots = [view.frame for view in short.views(SimulatedCamera(seed))]
    long = ToAndFro(short.robot, short.orchard, seed, LONG_SECONDS, leg=short.times[-1])
    repeats = (
        replace(
            shots[round(long.folded(now) * long.frame_rate)], stamp_ns=START_NS + round(now * 1e9)
        )
        for now in long.times.tolist()
    )
    for sweep, frames in ((short, shots), (long, repeats)):
        with tempfile.TemporaryDirectory() as folder:
            bag = write_sweep_bag(Path(folder) / "bag", sweep, frames, error_of(seed))
            size = sum(file.stat().st_size for file in bag.iterdir())
            command = [sys.executable, "-c", _MEASURED, *command_for(bag, sweep)]
            said = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            result = bag.with_suffix(".json").read_text()
        seconds, kibibytes = map(float, said.split()[-2:])
        print(
            f"\nseed {seed}, {sweep.seconds:g} s, {len(sweep.times)} frames, {size / 1e9:.2f} GB: "
            f"{seconds:.1f} s of CPU, peak memory {kibibytes / 1024:.0f} MiB, "
            f"off by {1000 * errors(sweep, json.loads(result))[1]:.2f} mm"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="+", choices=("wrist", "held", "wind", "poor", "speed"))
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="The first.")
    args = parser.parse_args()
    for part in args.parts:
        if once := {"poor": poor, "speed": speed}.get(part):
            once(args.seed)
        else:
            accuracy(part, range(args.seed, args.seed + args.trials))


if __name__ == "__main__":
    main()
