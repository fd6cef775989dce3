"""A calibration, as text to paste and as JSON."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from picking_perception.calibration.joint import Joint, Mounting
from picking_perception.calibration.solve import Solution, Task
from picking_perception.core.geometry import quaternion_of
from picking_perception.sources.settings import SourceSettings

FORMAT = 1


@dataclass(frozen=True)
class Calibration:
    solution: Solution
    task: Task
    mounting: Mounting
    old_settings: SourceSettings
    """Those with which the recording was read."""

    @property
    def settings(self) -> dict[str, float]:
        """They replace the old ones."""
        old, found = self.old_settings, self.solution.correction
        return {
            "time_offset": round(old.time_offset + found.time_offset, 4),
            "depth_correction": round(old.depth_correction * found.depth_factor, 5),
            "hand_eye_error": math.ceil(self.solution.hand_eye_error * 1e4) / 1e4,
        }

    @property
    def joint(self) -> Joint:
        return self.mounting.joint_for(self.solution.correction.mount)

    def record(self) -> dict[str, Any]:
        solution, mount = self.solution, self.solution.correction.mount
        return {
            "format": FORMAT,
            "target_frame": self.task.target_frame,
            "mount_frame": self.task.mount_frame,
            "optical_frame": self.mounting.optical_frame,
            "translation": mount[:3, 3].tolist(),
            "rotation": list(quaternion_of(mount[:3, :3])),
            **self.settings,
            "joint": asdict(self.joint),
            "translation_error": solution.translation_error,
            "rotation_error": solution.rotation_error,
            "time_offset_error": solution.time_offset_error,
            "depth_correction_error": solution.depth_factor_error,
            "error_before": solution.error_before,
            "scatter_before": solution.scatter_before,
            "scatter_after": solution.scatter_after,
            "fruit": solution.fruit,
            "sightings": solution.sightings,
            "frames": solution.keyframes,
        }

    def text(self) -> str:
        solution, found = self.solution, self.solution.correction
        old = self.mounting.mount_from_optical
        shift = math.dist(found.mount[:3, 3], old[:3, 3])
        angle = 2 * math.acos(min(quaternion_of(old[:3, :3].T @ found.mount[:3, :3])[3], 1))
        near, far = solution.distances
        table = [
            ("", "before", "after"),
            (
                "a fruit is misplaced by",
                *_mm(solution.error_before, self.settings["hand_eye_error"]),
            ),
            ("  the mount's position", *_mm(shift, solution.translation_error)),
            ("  the mount's rotation", *_in("deg", 180 / math.pi, angle, solution.rotation_error)),
            ("  depth", *_in("%", 100, abs(found.depth_factor - 1), solution.depth_factor_error)),
            (
                "the clock is off by",
                *_in("ms", 1000, abs(found.time_offset), solution.time_offset_error),
            ),
            ("a fruit wanders by", *_mm(solution.scatter_before, solution.scatter_after)),
        ]
        return "\n".join(
            [
                f"{solution.fruit} fruit at {near:.2f} to {far:.2f} m, seen {solution.sightings} "
                f"times in {solution.keyframes} frames",
                "",
                *(f"{name:24}{before:>12}{after:>12}" for name, before, after in table),
                "Each figure after, except the last, is a bound that holds 9 times in 10.",
                "",
                f"In the URDF, replace the joint that carries {self.joint.child}:",
                "",
                self.joint.urdf,
                "",
                "In the node's settings, replace these:",
                "",
                # Never 1e-04, which YAML 1.1 takes for text.
                *(f"{name}: {value:.5f}" for name, value in self.settings.items()),
            ]
        )


def _in(unit: str, factor: float, *values: float) -> list[str]:
    return [f"{factor * value:.2f} {unit:3}" for value in values]


def _mm(*metres: float) -> list[str]:
    return _in("mm", 1000, *metres)
