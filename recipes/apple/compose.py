"""Puts together one part of the apple model's data set, in a COCO folder that `train` reads.

    python recipes/apple/compose.py PART DATA WORK OUT [--seed N] [--model MODEL]

PART is photos, then collages, simulated or validation. Another seed makes other pictures. The part
`mined` shows again each place in a photo where the MODEL of an earlier round finds a false apple.
"""

import argparse
import json
import pickle
from dataclasses import replace
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
import painting
from collage import CutOuts, collage, cut_out, is_whole_and_round, square
from label import (
    ORCHARD_LOOSENESS,
    Picture,
    box_of,
    fit_probe,
    labelled,
    outlined_prompts,
    scaled,
    solidity,
    within,
)
from photos import leafy_names, training_photos
from pycocotools import mask as run_lengths
from simulated import FIRST_SEED, simulated
from tqdm import tqdm, trange

from picking_perception.core.detections import box_iou
from picking_perception.core.scene import Material
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.scene_maps import OTHER_FRUIT, SCENE_TAG, UNBOXED_FRUIT, UNKNOWN
from picking_perception.detection.detector import Detector
from picking_perception.detection.settings import DetectionSettings
from picking_perception.sources.images import read_image, write_image

COLLAGES, SIMULATED = 600, 520
_LARGEST_DISGUISED = 20_000
"""Pixels. A larger orange shows its peel."""
_FALSE_SCORE, _FALSE_PERSON_SHARE, _LEAST_PERSON_SHARE = 0.3, 0.005, 0.03
_TEXTURE_SIDE, _LEAST_PERSON = 96, 5000


class Writer:
    def __init__(self, out, part):
        self.out, self.part, self.images, self.annotations = out, part, [], []
        for folder in ("images", "scenes"):
            (out / folder).mkdir(parents=True, exist_ok=True)

    def add(self, picture, kind):
        name = f"{self.part}-{len(self.images)}"
        write_image(self.out / f"images/{name}.jpg", picture.pixels)
        write_image(self.out / f"scenes/{name}.png", picture.scene)
        entry = {"id": len(self.images), "file_name": f"images/{name}.jpg", "kind": kind}
        self.images.append(entry | {SCENE_TAG: f"../scenes/{name}.png"})
        outlined = [(box_of(mask), _encoded(mask)) for mask in picture.masks]
        for box, outline in outlined + [(box, None) for box in picture.boxes]:
            x1, y1, x2, y2 = box.tolist()
            place = {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": outline}
            self.annotations.append({"image_id": entry["id"], "category_id": 1} | place)

    def close(self):
        labels = {"images": self.images, "annotations": self.annotations}
        labels["categories"] = [{"id": 1, "name": "apple"}]
        split = "val" if self.part == "validation" else f"train-{self.part}"
        (self.out / f"{split}.json").write_text(json.dumps(labels))


def _encoded(mask):
    code = run_lengths.encode(np.asfortranarray(mask.view(np.uint8)))
    return code | {"counts": code["counts"].decode()}


def gather_cut_outs(cut_outs, photo, picture, work, random):
    whole = [mask for mask in picture.masks if is_whole_and_round(mask)]
    cut_outs.apples += [cut_out(picture.pixels, mask) for mask in whole[:3]]
    if photo.source != "web-fruit":
        return
    if set(photo.labels) == {"orange"}:
        prompts = outlined_prompts(photo, work, picture.pixels.shape)
        whole = [mask for _, mask, _ in prompts if is_whole_and_round(mask)]
        cut_outs.oranges += [cut_out(picture.pixels, mask) for mask in whole[:3]]
    is_person = (picture.scene == Material.PERSON).view(np.uint8)
    count, parts = cv2.connectedComponents(
        cv2.morphologyEx(is_person, cv2.MORPH_CLOSE, np.ones((7, 7)))
    )
    for mask in (parts == number for number in range(1, count)):
        if mask.sum() > _LEAST_PERSON and solidity(mask) > 0.5:
            cut_outs.people.append(cut_out(picture.pixels, mask, longest=520, trim=9))
    y, x = (random.integers(max(side - _TEXTURE_SIDE, 1)) for side in picture.scene.shape)
    window = np.s_[y : y + _TEXTURE_SIDE, x : x + _TEXTURE_SIDE]
    if (picture.scene[window] == Material.RIGID).mean() > 0.9:
        cut_outs.textures.append(picture.pixels[window].copy())


def in_other_light(picture, random):
    if OTHER_FRUIT in picture.scene:
        return picture  # Such light would turn an orange red.
    if random.random() < 0.7:
        light = painting.backlit if random.random() < 0.55 else painting.washed_out
        return replace(picture, pixels=light(picture.pixels, random))
    pixels = painting.under_lamps(picture.pixels, picture.scene, picture.masks, random)
    return replace(picture, pixels=pixels)


def copies_of(photo, picture, is_leafy, random):
    """The same picture with fruit of another colour, or in another light."""
    if photo.source == "apple" and random.random() < (0.9 if photo.mapped else 0.3):
        is_green = photo.path.name.startswith("ripening") and random.random() < 0.6
        if is_green:
            picture = replace(picture, pixels=painting.without_red(picture.pixels, random))
        elif picture.masks and random.random() < 0.5:
            pixels = painting.with_other_apples(picture.pixels, picture.masks, random)
            picture = replace(picture, pixels=pixels)
        yield picture if is_green and random.random() < 0.4 else in_other_light(picture, random)
    elif photo.source == "web-fruit" and is_leafy and picture.masks:
        yield in_other_light(picture, random) if random.random() < 0.4 else picture
    elif photo.source in ("cherry", "pear") and random.random() < 0.4:
        yield in_other_light(picture, random)


def look_alikes(photo, picture, is_leafy, random):
    """Apples that look like other red things, and balls that look like green apples."""
    if photo.source != "apple" and not (is_leafy and picture.masks):
        return
    if not photo.path.name.startswith("green") and random.random() < 0.6:
        boxed = within([*map(box_of, picture.masks), *picture.boxes], picture.scene.shape)
        copy = replace(picture, pixels=painting.vivid(picture.pixels, boxed, random))
        yield in_other_light(copy, random) if random.random() < 0.3 else copy, "vivid"
    is_ball = [is_whole_and_round(mask) and random.random() < 0.7 for mask in picture.masks]
    if any(is_ball) and random.random() < 0.7:
        balls = list(compress(picture.masks, is_ball))
        apples = list(compress(picture.masks, np.logical_not(is_ball)))
        pixels = painting.without_red(picture.pixels, random)
        pixels = painting.with_tennis_balls(pixels, balls, random)
        scene = np.where(np.any(balls, axis=0), np.uint8(Material.RIGID), picture.scene)
        copy = Picture(pixels, scene, apples, picture.boxes)
        yield in_other_light(copy, random) if random.random() < 0.6 else copy, "balls"


def oranges_as_apples(photo, picture, work, random):
    """So that an orange is told by its colour, and not by the dark leaves round it."""
    prompts = outlined_prompts(photo, work, picture.pixels.shape)
    masks = [mask for _, mask, quality in prompts if quality > 0.85 and solidity(mask) > 0.8]
    masks = [mask for mask in masks if 100 < mask.sum() < _LARGEST_DISGUISED]
    for _ in range(2 if masks else 0):
        scene = picture.scene.copy()
        scene[np.any(masks, axis=0)] = Material.FRUIT
        yield Picture(painting.with_other_apples(picture.pixels, masks, random), scene, masks, [])


def is_worth_showing(picture):
    """A pile of apples with next to no boxes teaches little."""
    return (picture.scene == UNBOXED_FRUIT).mean() < 0.4


def is_held_out(photo):
    """A few web photos with no apples help to choose the threshold."""
    return (
        photo.source == "web-fruit" and "apple" not in photo.labels and photo.path.stem[-1] in "01"
    )


def photos(args, random):
    data, work = args.data, args.work
    everything, leafy = training_photos(data), leafy_names(data)
    probe, cut_outs, backgrounds = fit_probe(everything, work), CutOuts(), []
    for photo in tqdm([photo for photo in everything if not is_held_out(photo)], "photos"):
        picture = labelled(photo, work, probe)
        gather_cut_outs(cut_outs, photo, picture, work, random)
        if is_worth_showing(picture):
            yield picture, photo.source
            for copy in copies_of(photo, picture, photo.path.name in leafy, random):
                yield copy, "relit"
            yield from look_alikes(photo, picture, photo.path.name in leafy, random)
        if set(photo.labels) == {"orange"} and photo.path.name in leafy:
            yield from (
                (copy, "disguised") for copy in oranges_as_apples(photo, picture, work, random)
            )
        if (picture.scene == Material.LEAF).mean() > 0.3:
            backgrounds.append(picture)
    (work / "pieces.pickle").write_bytes(pickle.dumps((cut_outs, backgrounds)))


def collages(args, random):
    cut_outs, backgrounds = pickle.loads((args.work / "pieces.pickle").read_bytes())
    for _ in trange(COLLAGES, desc="collages"):
        picture = collage(backgrounds[random.integers(len(backgrounds))], cut_outs, random)
        yield in_other_light(picture, random) if random.random() < 0.3 else picture, "collage"


def simulated_frames(args, random):
    for seed in tqdm(FIRST_SEED + random.integers(100_000, size=SIMULATED), "simulated"):
        yield simulated(int(seed)), "simulated"


def validation(args, random):
    data = args.data
    orchard = load_data_set(data / "apple/val.json").train
    labels = [(image.path, scaled(image.boxes, 1 / ORCHARD_LOOSENESS)) for image in orchard]
    labels += [(photo.path, []) for photo in training_photos(data) if is_held_out(photo)]
    for path, boxes in labels:
        pixels = read_image(path)
        yield Picture(pixels, np.full(pixels.shape[:2], UNKNOWN, np.uint8), [], [*boxes]), "real"


def mistake_in(picture, detector, *, has_unlabelled):
    """The part round the surest box that is plainly no apple, or all if it has a false person."""
    found, sides = detector.detect(picture.pixels), picture.scene.shape[::-1]
    boxes, called_person = found.boxes, found.scene.picture(*sides) == Material.PERSON
    apples = np.reshape([box_of(mask) for mask in picture.masks], (-1, 4))
    excused = (
        (UNBOXED_FRUIT, Material.FRUIT, Material.LEAF, UNKNOWN)
        if has_unlabelled
        else (UNBOXED_FRUIT,)
    )
    for box in boxes[box_iou(boxes, apples).max(axis=1, initial=0) < 0.15]:
        middle = ((box[:2] + box[2:]) / 2).astype(int)
        if picture.scene[middle[1], middle[0]] not in excused:
            span = int(min(max(4 * (box[2:] - box[:2]).max(), 360), *sides))
            return square(picture, *np.clip(middle - span // 2, 0, np.subtract(sides, span)), span)
    if not (picture.scene == Material.PERSON).any() and called_person.mean() > _FALSE_PERSON_SHARE:
        return picture
    return None


def mined(args, random):
    """Also every photo of a person once more, since there are so few."""
    everything = training_photos(args.data)
    probe = fit_probe(everything, args.work)
    detector = Detector(DetectionSettings(model=args.model, min_score=_FALSE_SCORE, threads=1))
    wanted = [p for p in everything if p.source in ("web-fruit", "cherry") and not is_held_out(p)]
    for photo in tqdm(wanted, "mining photos"):
        picture = labelled(photo, args.work, probe)
        if (picture.scene == Material.PERSON).mean() > _LEAST_PERSON_SHARE:
            yield picture, "person"
        if part := mistake_in(picture, detector, has_unlabelled="apple" in photo.labels):
            yield part, "mined"
    for picture, _ in simulated_frames(args, random):
        if part := mistake_in(picture, detector, has_unlabelled=False):
            yield part, "mined simulated"


PARTS = {
    "mined": mined,
    "photos": photos,
    "collages": collages,
    "simulated": simulated_frames,
    "validation": validation,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=PARTS)
    for folder in ("data", "work", "out"):
        parser.add_argument(folder, type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model")
    args = parser.parse_args()
    writer = Writer(args.out, args.part)
    for picture, kind in PARTS[args.part](args, np.random.default_rng(args.seed)):
        writer.add(picture, kind)
    writer.close()


if __name__ == "__main__":
    main()
