"""Accuracy of locating, tracking and approaching, on simulated rows and on real apples.

    python benchmarks/picking_accuracy.py stills rows detected real

Each run draws a fresh seed and prints it; `--seed` repeats a run. Boxes come from the truth: tight
round the visible part, with each edge off by 2.5%. The scene map is the shipped
model's, and settings are the defaults.
"""

import argparse
import json
import secrets
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.detections import Detections, box_iou
from picking_perception.core.geometry import transformed
from picking_perception.core.reasons import Status
from picking_perception.detection.detector import Detector
from picking_perception.evaluation import spatial
from picking_perception.pipeline import Pipeline
from picking_perception.settings import Settings, load_settings
from picking_perception.simulation import (
    WORLD_FRAME,
    SimulatedCamera,
    Stereo,
    d435_color,
    facing_row,
    grow_orchard,
    props,
)
from picking_perception.sources.rgbd.frames import folder_frames
from picking_perception.sources.rgbd.layout import layout_of

APPLE = Crop((FruitClass("apple"),))
LEAST_DETECTED = 0.15
CAMERAS = {
    "shaded": {},
    "flat colour": {"flat": True},
    "640x360, distorted": {"camera": d435_color(640, 360, (0.14, -0.3, 0.001, -0.001, 0.2))},
    "twice the noise": {"stereo": Stereo(noise=0.008, holes=0.1)},
}


def centroid_plus_depth(frame, boxes):
    """The usual way, in the camera's frame: the box's middle, at the median depth in the box."""
    depths = []
    for x1, y1, x2, y2 in np.maximum(boxes, 0).round().astype(int):
        patch = frame.depth.values[y1:y2, x1:x2]
        depths.append(np.median(patch[patch > 0]) if patch.any() else np.nan)
    rays = frame.camera.rays((boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5)
    return rays * np.array(depths)[:, None] * frame.depth.metres_per_unit


def plus_radius(frame, boxes, points):
    """The same, pushed back along the ray by the radius that the box suggests."""
    radii = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / 2 / frame.camera.fx * points[:, 2]
    return points * (1 + 0.75 * radii / np.linalg.norm(points, axis=1))[:, None]


@dataclass
class Tally:
    """A row for each sighting of a fruit."""

    columns: dict = field(default_factory=lambda: defaultdict(list))

    def add(self, view, targets, settings):
        truth = view.truth.select(view.truth.visible >= LEAST_DETECTED)
        boxes = targets.detections.boxes
        truth = truth.select(spatial.match_boxes(boxes, truth, min_iou=0.01))
        pose = np.eye(4) if settings.target_frame else view.frame.poses[WORLD_FRAME]
        pickable = np.array([status is Status.PICKABLE for status in targets.statuses], bool)
        skins = centroid_plus_depth(view.frame, boxes)
        true_centers = truth.centers if settings.target_frame else truth.camera_centers
        new = {
            "fruit": truth.ids,
            "id": targets.ids,
            "visible": truth.visible,
            "ours": targets.centers - true_centers,
            "centroid": skins - truth.camera_centers,
            "radius": plus_radius(view.frame, boxes, skins) - truth.camera_centers,
            "covariance": targets.covariances,
            "size": targets.diameters - truth.diameters,
            "pickable": pickable,
            "collides": [
                spatial.approach_collides(
                    view.orchard,
                    truth.ids[row],
                    pose[:3, :3] @ targets.surfaces[row] + pose[:3, 3],
                    pose[:3, :3] @ targets.approaches[row],
                    settings.gripper_radius,
                    settings.gripper_length,
                )
                for row in np.flatnonzero(pickable)
            ],
        }
        for name, column in new.items():
            self.columns[name].extend(column)

    def __getitem__(self, name):
        return np.array(self.columns[name])

    def errors(self, method):
        visible = self["visible"]
        half = spatial.error_statistics(self[method][visible >= 0.5])
        quarter = spatial.error_statistics(self[method][(visible >= 0.25) & (visible < 0.5)])
        return {
            "half visible or more: median": f"{1000 * half.median:.1f} mm",
            "half visible or more: within 10 mm": f"{half.within_tolerance:.1%}",
            "quarter to half visible: within 10 mm": f"{quarter.within_tolerance:.1%}",
        }

    def figures(self):
        visible, pickable = self["visible"], self["pickable"]
        offered, judged = spatial.error_statistics(self["ours"][pickable]), visible >= 0.25
        coverage = spatial.covariance_coverage(self["ours"][judged], self["covariance"][judged])
        size_error = np.nanmean(np.abs(self["size"][visible >= 0.5]))
        return {
            "sightings": len(visible),
            **self.errors("ours"),
            "half visible or more: diameter MAE": f"{1000 * size_error:.1f} mm",
            "pickable: within 10 mm": f"{offered.within_tolerance:.1%}",
            "three quarters visible: called pickable": f"{pickable[visible >= 0.75].mean():.1%}",
            "truth in the 95% ellipsoid": f"{coverage:.1%}",
            "approaches that meet fruit or wood": f"{self['collides'].mean():.2%}",
        }


def print_table(title, columns):
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(str(c.get(name, '')) for c in columns.values())} |")


@cache
def detector_for(model):
    return Detector(Settings(model=model), with_scene=True)


def given_boxes(view, rng, model):
    boxes = view.truth.select(view.truth.visible >= LEAST_DETECTED).detections(rng)
    return replace(boxes, scene=detector_for(model).scene_of(view.frame.color), given=True)


def stills(args):
    rng, settings, tallies = np.random.default_rng(args.seed), Settings(), {}
    for name, options in CAMERAS.items():
        tally = tallies[name] = Tally()
        for seed in rng.integers(2**31, size=args.scenes).tolist():
            view = SimulatedCamera(seed, **options).view(grow_orchard(seed), facing_row(1.0))
            targets = Pipeline(settings, APPLE).process(
                view.frame, given_boxes(view, rng, args.model)
            )
            tally.add(view, targets, settings)
    columns = {name: tally.figures() for name, tally in tallies.items()}
    columns["centroid + depth"] = tallies["shaded"].errors("centroid")
    columns["centroid + depth + radius"] = tallies["shaded"].errors("radius")
    print_table("single frames", columns)


def rows(args):
    """Along a 3 m row and back at 3 cm a frame; in turn shaded, flat, and swaying by 3 mm."""
    rng = np.random.default_rng(args.seed)
    setups = {"target_frame": Settings(target_frame=WORLD_FRAME), "no target_frame": Settings()}
    tallies = {name: Tally() for name in setups}
    counts = {name: defaultdict(list) for name in setups}
    stops = np.arange(0.3, 2.7, 0.03)
    for turn, seed in enumerate(rng.integers(2**31, size=args.rows).tolist()):
        orchard = grow_orchard(seed, length=3.0, sway=0.003 * (turn % 3 == 2))
        camera, truths = SimulatedCamera(seed, flat=turn % 3 == 1), []
        pipelines = {name: Pipeline(settings, APPLE) for name, settings in setups.items()}
        first = len(tallies["target_frame"].columns["id"])
        for index, x in enumerate([*stops, *stops[::-1]]):
            view = camera.view(orchard, facing_row(x), index * 10**9 // 15)
            truths.append(view.truth)
            boxes = given_boxes(view, rng, args.model)
            for name, pipeline in pipelines.items():
                tallies[name].add(view, pipeline.process(view.frame, boxes), setups[name])
        countable = spatial.countable_ids(truths)
        for name, pipeline in pipelines.items():
            census, tally, count = pipeline.census(), tallies[name], counts[name]
            pairs = np.column_stack([tally["fruit"], tally["id"]])[first:]
            offers = np.unique(pairs[tally["pickable"][first:]], axis=0)[:, 0]
            count["true count"].append(len(countable))
            count["counted"].append(census.count)
            count["offered at some time"].append(len(set(offers)))
            count["offered under a second id"].append(len(offers) - len(set(offers)))
            if setups[name].target_frame:  # the other's map drifts, so it cannot be laid on truth
                score = spatial.score_count(census.centers, orchard, countable)
                for fault in ("missed", "doubles", "phantoms", "glimpsed"):
                    count[fault].append(getattr(score, fault))
    columns = {}
    for name, count in counts.items():
        worst = np.abs(np.divide(count["counted"], count["true count"]) - 1).max()
        totals = {key: sum(values) for key, values in count.items()}
        columns[name] = tallies[name].figures() | totals | {"worst row's count": f"{worst:.1%} off"}
    print_table("passes along a row", columns)


def detected(args):
    """The model's own boxes and masks, on a still camera's third frame at 10 Hz, among decoys."""
    rng = np.random.default_rng(args.seed)
    settings = load_settings(None, ["camera_is_fixed=true", "person_distance=0", *args.set])
    detector, verdicts, errors = detector_for(args.model), Counter(), []
    decoys, offered = Counter(), Counter()
    for turn, seed in enumerate(rng.integers(2**31, size=args.scenes).tolist()):
        orchard, camera = grow_orchard(seed), SimulatedCamera(seed)
        kind, place = props.DECOYS[turn % 4], rng.uniform((0.8, 0.4, 1.2), (1.2, 0.7, 1.4))
        is_calm = turn % 8 < 4
        if not is_calm:
            is_apart = np.linalg.norm(orchard.fruit.centers - place, axis=1) > 0.1
            orchard = replace(orchard, fruit=orchard.fruit.select(is_apart))
            orchard = props.with_decoy(orchard, rng, kind, place)
        pipeline = Pipeline(settings, detector.model.crop)
        for index in range(settings.confirm_frames):
            view = camera.view(orchard, facing_row(1.0), index * 10**8)
            targets = pipeline.process(view.frame, detector.detect(view.frame.color))
        centers = transformed(facing_row(1.0), targets.centers)
        on_offer = centers[[reason is None for reason in targets.reasons]]
        errors += (
            np.linalg.norm(on_offer[:, None] - orchard.fruit.centers, axis=2).min(axis=1).tolist()
        )
        if not is_calm:
            decoys[kind] += 1
            offered[kind] += (np.linalg.norm(on_offer - place, axis=1) < 0.05).any()
            continue
        clear = view.truth.select(view.truth.visible >= 0.75)
        for row in spatial.match_centers(clear.centers, np.nan_to_num(centers, nan=99)):
            reason = "not found" if row == spatial.UNMATCHED else targets.reasons[row]
            verdicts[getattr(reason, "value", reason) or "offered"] += 1
    figures = {
        "offered": len(errors),
        "offered: within 10 mm": f"{np.mean(np.less(errors, spatial.TOLERANCE)):.1%}",
        "offered: not on a fruit": int(np.greater(errors, 0.04).sum()),
        "three quarters visible: offered": f"{verdicts['offered'] / verdicts.total():.1%}",
        "three quarters visible": ", ".join(
            f"{n} {verdict}" for verdict, n in verdicts.most_common()
        ),
        **{f"{kind}: offered": f"{offered[kind]} of {count}" for kind, count in decoys.items()},
    }
    print_table("with the model", {"result": figures})


def real(args):
    """Calliper diameters of the 26 apples of apple-rgbd, each seen in two frames."""
    measured = json.loads((args.data / "measured.json").read_text())
    apples = [entry for entry in measured if not entry["fruit"].startswith("BALL")]
    settings = Settings(model=args.model)
    detector = detector_for(args.model)
    pipeline = Pipeline(settings, detector.model.crop)
    pairs, verdicts = defaultdict(list), defaultdict(Counter)
    for index, frame in enumerate(folder_frames(layout_of(args.data), settings)):
        entries = [entry for entry in apples if entry["image_id"] == index]
        boxes = np.array([entry["bbox"] for entry in entries], float)
        boxes[:, 2:] += boxes[:, :2]
        scene, classes = detector.scene_of(frame.color), np.zeros(len(boxes), int)
        given = Detections(boxes, np.ones(len(boxes)), classes, scene=scene, given=True)
        found = detector.detect(frame.color)
        for name, detections in (("the model's boxes", found), ("the data set's boxes", given)):
            targets = pipeline.process(frame, detections)
            overlaps = box_iou(boxes, targets.detections.boxes)
            for entry, overlap in zip(entries, overlaps, strict=True):
                diameter = targets.diameters[overlap.argmax()]
                if overlap.max() > 0.3 and np.isfinite(diameter):
                    pairs[name].append((1000 * diameter, entry["diameter_mm"]))
                if not entry["occluded"]:
                    reason = targets.reasons[overlap.argmax()]
                    verdict = reason.value if reason else "offered"
                    verdicts[name][verdict if overlap.max() > 0.3 else "not found"] += 1
    columns = {}
    for name, found in pairs.items():
        ours, truth = np.array(found).T
        columns[name] = {
            "sightings located": f"{len(found)} of {len(apples)}",
            "diameter MAE": f"{np.abs(ours - truth).mean():.1f} mm",
            "bias": f"{(ours - truth).mean():+.1f} mm",
            "r": f"{np.corrcoef(ours, truth)[0, 1]:.2f}",
            "apples marked unoccluded": ", ".join(
                f"{n} {v}" for v, n in verdicts[name].most_common()
            ),
        }
    print_table("real apples", columns)


def main():
    parts = {"stills": stills, "rows": rows, "detected": detected, "real": real}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--scenes", type=int, default=100, help="stills for each camera")
    parser.add_argument("--rows", type=int, default=6)
    parser.add_argument("--set", action="append", default=[], help="a setting, for `detected`")
    parser.add_argument("--model", default="apple")
    parser.add_argument("--data", type=Path, default=Path("../shared/data/apple-rgbd"))
    args = parser.parse_args()
    print(f"seed {args.seed}")
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
