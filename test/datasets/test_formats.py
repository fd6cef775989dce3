"""The same labels, saved as each tool saves them, give the same data set."""

import json
import shutil

import numpy as np
import PIL.Image
import pytest

from picking_perception.core.errors import InputError
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.split import with_validation

WIDTH, HEIGHT = 80, 40
CLASSES = ["no", "红苹果"]
LABELS = {
    "a": [("红苹果", (10, 5, 30, 25)), ("no", (70, 20, 84, 40))],
    "empty": [],
    "果园 1.2": [("no", (40, 10, 60, 30))],
}
EXPECTED = {**LABELS, "a": [("红苹果", (10, 5, 30, 25)), ("no", (70, 20, 80, 40))]}


def photo(path, seed=0, orientation=1, size=(WIDTH, HEIGHT)):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    pixels = np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)
    PIL.Image.fromarray(pixels).save(path, exif=exif)


def corners(box):
    x1, y1, x2, y2 = box
    return [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]


def coco(labels, polygons=False, size=(WIDTH, HEIGHT)):
    def geometry(box):
        if polygons:
            return {"segmentation": [np.ravel(corners(box)).tolist()]}
        return {"bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]]}

    content = {
        "categories": [{"id": 7 + n, "name": name} for n, name in enumerate(CLASSES)],
        "images": [
            {"id": n, "file_name": f"C:\\me\\{stem}.JPG", "width": size[0], "height": size[1]}
            for n, stem in enumerate(labels)
        ],
        "annotations": [
            {"image_id": n, "category_id": 7 + CLASSES.index(name), **geometry(box)}
            for n, objects in enumerate(labels.values())
            for name, box in objects
        ],
    }
    return {"annotations/labels.json": json.dumps(content, ensure_ascii=False, indent=1)}


def voc(labels):
    def item(name, box):
        sides = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        inner = "".join(f"<{side}>{value}</{side}>" for side, value in sides)
        return f"<object>\n<name>{name}</name><bndbox>{inner}</bndbox></object>\n"

    head = "<annotation><filename>old.jpg</filename><size><width>0</width></size>\n"
    return {
        f"Annotations/{stem}.xml": head + "".join(item(*o) for o in objects) + "</annotation>"
        for stem, objects in labels.items()
        if objects
    }


def labelme(labels):
    def shape(name, box):
        return {"label": name, "shape_type": "rectangle", "points": [box[2:], box[:2]]}

    return {
        f"images/{stem}.json": json.dumps({"shapes": [shape(*o) for o in objects]}, indent=1)
        for stem, objects in labels.items()
    }


def yolo(labels, polygons=False):
    def line(name, box):
        points = np.divide(corners(box), (WIDTH, HEIGHT))
        values = points.ravel() if polygons else [*points.mean(axis=0), *np.ptp(points, axis=0)]
        return " ".join(map(str, [CLASSES.index(name), *values])) + "\n"

    files = {f"labels/{stem}.txt": "".join(line(*o) for o in labels[stem]) for stem in labels}
    if polygons:
        description = f"train: D:\\data\\images\nval: ../images\nnames: [{', '.join(CLASSES)}]\n"
        return files | {"data.yaml": description}
    return files | {"labels/classes.txt": "\n".join(CLASSES) + "\n\n"}


FORMATS = {
    "coco": coco(LABELS),
    "coco polygons": coco(LABELS, polygons=True),
    "voc": voc(LABELS),
    "labelme": labelme(LABELS),
    "yolo": yolo(LABELS),
    "yolo polygons": yolo(LABELS, polygons=True),
}


def saved(folder, files, stems=LABELS, **style):
    for seed, stem in enumerate(stems):
        photo(folder / "images" / f"{stem}.jpg", seed)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, **{"encoding": "utf-8", **style})
    return folder


def objects_of(images):
    return {
        image.path.stem: [(i.label, tuple(np.round(i.box, 6))) for i in image.instances]
        for image in images
    }


@pytest.mark.parametrize("style", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_data_set(tmp_path, name, style):
    data = load_data_set(saved(tmp_path, FORMATS[name], **style))
    assert (data.classes, data.val) == (tuple(CLASSES), ())
    assert objects_of(data.train) == EXPECTED


@pytest.mark.parametrize("counts", [[405, 20, *[20, 20] * 19, 2015], None])
def test_a_run_length_mask_gives_its_box(tmp_path, counts):
    from pycocotools import mask

    pixels = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    pixels[5:25, 10:30] = 1
    ((name, text),) = coco({"a": [("no", (0, 0, 1, 1))]}).items()
    content = json.loads(text)
    outline = {"size": [HEIGHT, WIDTH], "counts": counts or mask.encode(pixels)["counts"].decode()}
    content["annotations"][0] |= {"bbox": [], "segmentation": outline}
    data = load_data_set(saved(tmp_path, {name: json.dumps(content)}, ["a"]) / name)
    assert objects_of(data.train) == {"a": [("no", (10, 5, 30, 25))]}


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_made_on_stored_pixels_follow_the_exif_rotation(tmp_path, orientation):
    from picking_perception.sources.images import read_image

    saved(tmp_path, coco({"a": [("no", (8, 0, 32, 16))]}), [])
    pixels, exif = np.zeros((HEIGHT, WIDTH, 3), np.uint8), PIL.Image.Exif()
    pixels[:16, 8:32], exif[0x0112] = 255, orientation
    PIL.Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif)
    rows, columns = np.nonzero(read_image(tmp_path / "a.jpg")[..., 0] > 127)
    (image,) = load_data_set(tmp_path).train
    assert image.instances[0].box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)


def test_labels_made_on_the_upright_image_stay(tmp_path):
    labels = {"a": [("no", (8, 50, 32, 70))]}
    saved(tmp_path, coco(labels, size=(HEIGHT, WIDTH)), [])
    photo(tmp_path / "a.jpg", orientation=6)
    assert objects_of(load_data_set(tmp_path).train) == labels


@pytest.mark.parametrize(
    ("name", "file", "text", "cause"),
    [
        ("voc", "Annotations/a.xml", "<annotation><obj", "a.xml: is not valid XML at line 1"),
        ("voc", "Annotations/a.xml", "<annotation><object/></annotation>", "a.xml: .* no bndbox"),
        ("labelme", "images/a.json", '{"shapes": [{', "a.json: is not valid JSON at line 1"),
        ("coco", "images/a.jpg", "no picture", "a.jpg is not a readable image"),
        ("yolo", "labels/a.txt", "\n5 .5 .5 .1 .1", "a.txt, line 2: class 5 has no name"),
        ("yolo", "labels/a.txt", "0 40 20 10 10", "a.txt, line 1: .* shares of the image"),
        ("yolo", "labels/a.txt", "0 0,5 0,5 0,1 0,1", "a.txt, line 1: .*'0,5'"),
        ("yolo", "labels/a.txt", "0 nan .5 .1 .1", "a.txt, line 1: .*'nan'"),
        ("yolo", "labels/b.txt", "0 .5 .5 .1 .1", "b.txt: found no image b"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, file, text, cause):
    with pytest.raises(InputError, match=cause):
        load_data_set(saved(tmp_path, FORMATS[name] | {file: text}))


def test_labels_for_another_image_size_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"for a 160x80 image, but .* is 80x40"):
        load_data_set(saved(tmp_path, coco(LABELS, size=(160, 80))))


@pytest.mark.parametrize("name", ["coco", "voc", "labelme", "yolo"])
def test_folders_make_the_split_even_where_file_names_repeat(tmp_path, caplog, name):
    saved(tmp_path / "train", FORMATS[name])
    shutil.copytree(tmp_path / "train", tmp_path / "valid")
    data = with_validation(load_data_set(tmp_path), seed=0)
    assert objects_of(data.train) == objects_of(data.val) == EXPECTED
    assert all(image.path.is_relative_to(tmp_path / "valid") for image in data.val)
    assert "3 validation images are near-duplicates" in caplog.text


@pytest.mark.parametrize("seed", range(4))
def test_a_new_split_keeps_copies_of_a_photo_together(tmp_path, seed):
    stems = [stem for n in range(6) for stem in (f"p{n}", f"p{n}_aug1", f"p{n}x")]
    saved(tmp_path, voc({stem: [("no", (1, 1, 9, 9))] for stem in stems}), stems)
    for n in range(6):
        with PIL.Image.open(tmp_path / f"images/p{n}.jpg") as original:
            mirrored = np.asarray(original)[:, ::-1] // 2
        PIL.Image.fromarray(mirrored).save(tmp_path / f"images/p{n}x.jpg")
    data = with_validation(load_data_set(tmp_path), seed)
    assert (len(data.train), len(data.val)) == (15, 3)
    assert len({image.path.stem[:2] for image in data.val}) == 1


def test_class_lists_that_disagree_are_refused(tmp_path):
    with pytest.raises(InputError, match="list different classes"):
        load_data_set(saved(tmp_path, FORMATS["yolo"] | {"more/classes.txt": "红苹果\nno"}))


def test_list_files_make_the_split_whatever_else_lies_there(tmp_path):
    lists = {"train.txt": "data/obj/a.jpg", "test.txt": "data\\果园 1.2.jpg", "log.json": "{}\n{}"}
    saved(tmp_path / "train_test_split", FORMATS["yolo"] | lists)
    assert list(objects_of(load_data_set(tmp_path).val)) == ["果园 1.2"]


def test_data_yaml_may_lie_elsewhere_and_list_a_folder_of_backgrounds(tmp_path):
    saved(tmp_path / "set", FORMATS["yolo"])
    photo(tmp_path / "set/sky/b.jpg")
    (tmp_path / "own").mkdir()
    description = tmp_path / "own/data.yaml"
    description.write_text("path: ../set\ntrain: [images, sky]\nnames: [no, 红苹果]", "utf-8")
    assert objects_of(load_data_set(description).train) == EXPECTED | {"b": []}


@pytest.mark.parametrize("tile", ["IMGP936{}_3{}", "DSC_135{}_12kv2r4k_{}", "P{}_x0_y64{}"])
def test_a_new_split_keeps_the_tiles_of_a_photo_together(tmp_path, tile):
    photos = {tile.format(n, part): n for n in range(4) for part in range(4)}
    saved(tmp_path, voc({stem: [("no", (1, 1, 9, 9))] for stem in photos}), list(photos))
    for seed in range(3):
        data = with_validation(load_data_set(tmp_path), seed)
        assert (len(data.val), len({photos[image.path.stem] for image in data.val})) == (4, 1)


@pytest.mark.parametrize(("name", "warns"), [("IMG_10{}", False), ("2026-09-01_{}", True)])
def test_photos_that_are_merely_numbered_are_still_split(tmp_path, caplog, name, warns):
    stems = [name.format(n) for n in range(10, 23)]
    saved(tmp_path, voc({stem: [("no", (1, 1, 9, 9))] for stem in stems}), stems)
    assert len(with_validation(load_data_set(tmp_path), seed=0).val) == 2
    assert ("tiles of one photo" in caplog.text) == warns
