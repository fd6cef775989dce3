"""Puts together the apple model's training set, as a COCO folder that `train` reads.

    python recipes/apple/compose.py DATA outlines.npy OUT

DATA holds the public sets `apple`, `tomato-indoor`, `wheat` and `lemon`. Validation is
`apple`'s own val.json, untouched.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from outline import CELL, cell_to_image
from painting import add_distractors, paste, recolored, speckled, whitened, without_red
from tqdm import tqdm, trange

from picking_perception.core.detections import box_iou
from picking_perception.datasets.load import load_data_set
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row, grow_orchard
from picking_perception.sources.images import read_image, write_image

LOOSENESS = 1.12
"""Every box is this much wider than the visible fruit: between the orchard's style and tight."""
SIDE = 640
COLLAGES, SIMULATED = 260, 130


def loosened(boxes):
    middle, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) * LOOSENESS / 2
    return np.hstack([middle - half, middle + half])


def outlined(image, cells):
    """The image's boxes, redrawn round SAM's masks where those agree with them, and the masks."""
    boxes, masks = image.boxes, []
    for row, (x1, y1, x2, y2) in enumerate(image.boxes):
        move = cell_to_image((x1, y1, x2 - x1, y2 - y1))
        cell = cv2.morphologyEx(next(cells).astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
        masks.append(cv2.warpAffine(cell * 255, move, (image.width, image.height)))
        x, y, width, height = cv2.boundingRect(cell)
        tight = (np.array([[x, y], [x + width, y + height]]) - 0.5) @ move[:, :2] + move[:, 2] + 0.5
        redrawn = loosened(tight.reshape(1, 4)).clip(0, SIDE)
        agreement = box_iou(redrawn, boxes[row : row + 1])[0, 0]
        # A mask may miss a part behind a leaf: the less it agrees, the less it counts.
        boxes[row] += np.clip((agreement - 0.5) / 0.2, 0, 1) * (redrawn[0] - boxes[row])
    return boxes, masks


def cut_out(pixels, mask):
    """A large, whole, round fruit as RGBA, or None."""
    x, y, width, height = cv2.boundingRect((mask > 127).astype(np.uint8))
    if min(width, height) < 46 or min(x, y, SIDE - x - width, SIDE - y - height) < 3:
        return None
    outline = max(cv2.findContours((mask > 127).astype(np.uint8), 0, 1)[0], key=len)
    radius = cv2.minEnclosingCircle(outline)[1]
    if (mask > 127).sum() < 0.84 * np.pi * radius**2:
        return None
    return np.dstack([pixels, mask])[y - 2 : y + height + 2, x - 2 : x + width + 2]


def collage(background, boxes, fruit, random):
    """Fruit of every size and colour, some in bunches, among things that are no fruit."""
    canvas = background.copy()
    owners = np.full(canvas.shape[:2], -1, np.int32)
    for row, (x1, y1, x2, y2) in enumerate(boxes.astype(int)):
        owners[max(y1, 0) : y2, max(x1, 0) : x2] = row
    areas = [max((owners == row).sum(), 1) for row in range(len(boxes))]
    size = np.exp(random.uniform(np.log(40), np.log(280)))
    variety, center = random.integers(2**31), random.uniform(0, SIDE, 2)
    for _ in range(random.integers(2, 4 + int(700 / size))):
        bunched = center + size * random.uniform(0.6, 1) * np.sin(
            random.uniform(0, 7) + np.array([0, np.pi / 2])
        )
        center = bunched if random.random() < 0.55 else random.uniform(0, SIDE, 2)
        piece = fruit[random.integers(len(fruit))].copy()
        if variety % 3:
            piece[..., :3] = recolored(piece[..., :3], np.random.default_rng(variety))
        piece = speckled(piece, size * random.uniform(0.8, 1.15), random)
        covered = paste(canvas, piece, center, random)
        owners[covered] = len(areas)
        areas.append(max(covered.sum(), 1))
    for _ in range(random.integers(1, 3 + int(300 / size))):
        ball = whitened(fruit[random.integers(len(fruit))], random)
        zoom = size * random.uniform(0.6, 1.4) / len(ball)
        ball = cv2.resize(ball, None, fx=zoom, fy=zoom)
        owners[paste(canvas, ball, random.uniform(0, SIDE, 2), random)] = -1
    owners[add_distractors(canvas, size, random)] = -1
    kept = []
    for row, area in enumerate(areas):
        shown = (owners == row).astype(np.uint8)
        if shown.sum() > max(0.12 * area, 40):
            x, y, width, height = cv2.boundingRect(shown)
            box = np.array([[x, y, x + width, y + height]], float)
            kept.append(box[0] if row < len(boxes) else loosened(box)[0])
    return canvas, np.reshape(kept, (-1, 4))


def real_images(data, outlines, random):
    fruit, orchard = [], []
    cells = iter(outlines)
    labels = json.loads((data / "apple/train.json").read_bytes())
    by_name = {i.path.name: i for i in load_data_set(data / "apple/train.json").train}
    for entry in tqdm(labels["images"], "orchard"):  # In the order of the outlines.
        image = by_name[Path(entry["file_name"]).name]
        pixels = read_image(image.path)
        boxes, masks = outlined(image, cells)
        fruit += [piece for mask in masks if (piece := cut_out(pixels, mask)) is not None]
        orchard.append((image.path, boxes))
        yield image.path, boxes
        if image.tags["stage"] == "ripening" and random.random() < 0.65:
            yield without_red(pixels, random), boxes
        if masks and random.random() < 0.2:
            share = cv2.blur(np.max(masks, axis=0), (3, 3))[..., None] / 255
            yield (pixels * (1 - share) + recolored(pixels, random) * share).astype(np.uint8), boxes

    # Cherry tomatoes are the only sharp close-ups of round fruit, and the only ones under lamps.
    for image in load_data_set(data / "tomato-indoor/train.json").train:
        yield image.path, loosened(image.boxes)
    bare = [image.path for image in load_data_set(data / "wheat/train.json").train]
    bare += sorted((data / "lemon/train/empty_background").iterdir())[::8]
    for _ in trange(COLLAGES, desc="collages"):
        path, boxes = orchard[random.integers(len(orchard))]
        if random.random() < 0.15:
            path, boxes = bare[random.integers(len(bare))], np.empty((0, 4))
        span = int(SIDE / random.choice([1, 1, 1.5, 2.5]))
        background = cv2.resize(read_image(path), (SIDE, SIDE))[:span, :span]
        background = cv2.resize(background, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        yield collage(
            background, boxes[(boxes[:, :2] < span - 8).all(axis=1)] * SIDE / span, fruit, random
        )


def simulated_images(random):
    for number in trange(SIMULATED, desc="simulated"):
        seed = 900_000 + number  # Far from the seeds of tests and benchmarks.
        camera = SimulatedCamera(seed, d435_color(SIDE, 480), stereo=None, flat=number % 8 == 0)
        pose = facing_row(0.75, yaw=random.uniform(-0.3, 0.3))
        pose[1, 3] += random.uniform(-0.15, 0.28)
        view = camera.view(grow_orchard(seed=seed, length=1.5), pose)
        yield view.frame.color, loosened(view.truth.boxes[view.truth.visible > 0.1])


def write_reference(out):
    """A picture of our own for the model to carry, with fruit enough to check a runtime by."""
    orchard = grow_orchard(seed=7, length=1.5, fruit_per_metre=30)
    view = SimulatedCamera(7, d435_color(SIDE, 480), stereo=None).view(orchard, facing_row(0.75))
    write_image(out / "reference.png", view.frame.color)


def main(data, outlines, out):
    random = np.random.default_rng(0)
    (out / "made").mkdir(parents=True)
    for name in ("apple", "tomato-indoor"):
        (out / name).symlink_to(data.resolve() / name / "images")
    images, annotations = [], []
    for source in (
        real_images(data, np.load(outlines).reshape(-1, CELL, CELL), random),
        simulated_images(random),
    ):
        for image, boxes in source:
            number = len(images)
            name = image.name if isinstance(image, Path) else f"made/made-{number}.jpg"
            if not isinstance(image, Path):
                write_image(out / name, image)
            images.append({"id": number, "file_name": name})
            for x1, y1, x2, y2 in boxes.tolist():
                box = [x1, y1, x2 - x1, y2 - y1]
                annotations.append({"image_id": number, "category_id": 1, "bbox": box})
    labels = {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": 1, "name": "apple"}],
    }
    (out / "train.json").write_text(json.dumps(labels))
    write_reference(out)
    (out / "val.json").symlink_to(data.resolve() / "apple/val.json")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
