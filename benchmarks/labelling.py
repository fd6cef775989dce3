"""Scores `label` against the makers' labels, and a model trained on its output likewise.

python benchmarks/labelling.py DATA WORK CROP [--draws 1 2 3] [--train-steps N]

Each draw takes five examples at random, as boxes alone. No scored photo is an example, or is among
those that `apple` learnt from. It needs the `train` extra.
"""

import argparse
import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from pycocotools import mask

from picking_perception.cli.main import main
from picking_perception.core.detections import box_iou
from picking_perception.datasets.about import About
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.masks import run_lengths
from picking_perception.labelling.output import ANNOTATIONS_FILE, Proposal, write_data_set

EXAMPLES, MATCH_IOU = 5, 0.4
REVIEWED_SHARE = 0.25


def pear(folder):
    """Examples come from row 2. Of the training tiles, `apple` saw each third."""
    data = load_data_set(folder / "pear")
    in_row_2 = [image for image in data.train if "kv2r" in image.path.name]
    unseen = [image for n, image in enumerate(data.train) if n % 3 and image not in in_row_2]
    return data.classes, in_row_2, {"held out": data.val, "used to choose the method": unseen}


def tomato_indoor(folder):
    """`apple` saw each second photo."""
    data = load_data_set(folder / "tomato-indoor")
    return data.classes, data.train[::2], {"held out": data.train[1::2]}


def grape(folder):
    data = load_data_set(folder / "grape")
    return data.classes, data.train, {"held out": data.val}


CROPS = {"pear": pear, "tomato-indoor": tomato_indoor, "grape": grape}
"""Each gives the classes, what examples are drawn from, and the parts of the photos to label."""


def copied(images, folder):
    folder.mkdir(parents=True)
    for image in images:
        shutil.copy(image.path, folder)
    return folder


def boxes_of(images):
    return [replace(i, instances=[replace(x, outline=None) for x in i.instances]) for i in images]


def saved(images, classes, folder):
    proposals = [Proposal(i.path.name, i, [1] * len(i.instances), 0) for i in images]
    write_data_set(proposals, classes, About(), {}, copied(images, folder))
    return folder


def run(*words):
    """Returns the core-seconds that the command took."""
    start = time.process_time()
    if main([str(word) for word in words]):
        raise SystemExit(1)
    return time.process_time() - start


def matches(drawn, truth):
    """Pairs of a proposed object and the makers', taken greedily from the surest down."""
    overlaps = box_iou(drawn.boxes, truth.boxes)
    for instance, row in zip(drawn.instances, overlaps, strict=True):
        if row.max(initial=0) >= MATCH_IOU:
            yield instance, truth.instances[best := row.argmax()]
            overlaps[:, best] = 0


def scores(out, scored):
    listed = [i["file_name"] for i in json.loads((out / ANNOTATIONS_FILE).read_text())["images"]]
    drawn = {image.path.name: image for image in load_data_set(out).train}
    counts, same_class, mask_ious = [], [], []
    for truth in sorted(scored, key=lambda image: listed.index(image.path.name)):
        own = drawn[truth.path.name]
        pairs = list(matches(own, truth))
        counts.append((len(pairs), len(own.instances), len(truth.instances)))
        for pair in pairs:
            same_class.append(pair[0].label == pair[1].label)
            if pair[1].outline:
                ours, theirs = (run_lengths(x.outline, own.width, own.height) for x in pair)
                mask_ious.append(mask.iou([ours], [theirs], [0])[0, 0])
    right, proposed, labelled = np.sum(counts, axis=0)
    mistakes = np.array(counts) @ (-2, 1, 1)
    first = mistakes[: round(REVIEWED_SHARE * len(mistakes))].sum() / mistakes.sum()
    return (
        f"{len(scored)} photos, {labelled} objects: F1 {2 * right / (proposed + labelled):.3f}, "
        f"precision {right / proposed:.3f}, recall {right / labelled:.3f}, "
        f"right class {np.mean(same_class):.3f}, "
        + (f"mask IoU {np.mean(mask_ious):.3f}, " if mask_ious else "")
        + f"mistakes in the first {REVIEWED_SHARE:.0%} of the list {first:.0%}"
    )


def trained_ap50(data, test, steps):
    model, report = (data.with_name(f"{data.name}-{part}") for part in ("model", "scores"))
    seconds = run("train", data, "--from", "apple", "--steps", steps, "--out", model)
    run("evaluate", test, "--model", model, "--out", report)
    ap50 = json.loads((report / "scores.json").read_text())["boxes"]["ap50"]
    return f"AP50 {ap50:.3f}, {seconds:.0f} core-s"


def benchmark(args):
    classes, pool, parts = CROPS[args.crop](args.data)
    work, pool = args.work / args.crop, [image for image in pool if image.instances]
    photos = copied([image for part in parts.values() for image in part], work / "photos")
    for draw in args.draws:
        chosen = np.random.default_rng(draw).choice(len(pool), EXAMPLES, replace=False)
        examples = saved(boxes_of([pool[n] for n in chosen]), classes, work / f"examples-{draw}")
        out, options = work / f"out-{draw}", ["--no-sam"] * args.no_sam
        seconds = run("label", photos, "--examples", examples, "--out", out, *options)
        print(f"* {args.crop}, draw {draw}: {seconds:.0f} core-s")
        for name, part in parts.items():
            print(f"* {name}: {scores(out, part)}", flush=True)
    if args.train_steps:
        test, makers = parts.values()
        names = {image.path.name for image in makers}
        drawn = load_data_set(work / f"out-{args.draws[0]}").train
        test = saved(test, classes, work / "test")
        for name, images in (
            ("drawn", [i for i in drawn if i.path.name in names]),
            ("makers", makers),
        ):
            result = trained_ap50(saved(images, classes, work / name), test, args.train_steps)
            print(f"* trained on the {name} labels: {result}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder of the public data sets.")
    parser.add_argument("work", type=Path, help="A new folder.")
    parser.add_argument("crop", choices=CROPS)
    parser.add_argument("--draws", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--train-steps", type=int, help="For pear: also train on the first draw.")
    parser.add_argument("--no-sam", action="store_true", help="Quicker, with the same boxes.")
    benchmark(parser.parse_args())
