"""Each field that changes what a label means is honoured or refused; spare files do no harm."""

import base64
import json
import math
import shutil

import cv2
import numpy as np
import pytest

from picking_perception.cli.main import main
from picking_perception.core.errors import InputError
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.masks import outline_grid

from .test_formats import EXPECTED, FORMATS, HEIGHT, LABELS, WIDTH, objects_of, saved, voc, yolo

BOX = (10, 5, 30, 25)
MASK = {"size": [HEIGHT, WIDTH], "counts": [405, 20, *[20, 20] * 19, 2015]}
PLAIN = {"image_id": 1, "category_id": 1, "bbox": [50, 5, 20, 10]}
CORNERS = "<bndbox><xmin>50</xmin><ymin>5</ymin><xmax>70</xmax><ymax>15</ymax></bndbox>"
TURNED = (55, 0, 65, 20)


def coco_with(*changes, **whole):
    content = {
        "categories": [{"id": 1, "name": "apple"}],
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [PLAIN | change for change in changes],
    }
    return {"instances.json": json.dumps(content | whole)}


def voc_with(*insides):
    objects = "".join(f"<object><name>apple</name>{inside}</object>" for inside in insides)
    return {"a.xml": f"<annotation>{objects}</annotation>"}


def labelme_with(*changes):
    plain = {"label": "apple", "shape_type": "rectangle", "points": [[50, 5], [70, 15]]}
    return {"a.json": json.dumps({"shapes": [plain | change for change in changes]})}


def instances_of(folder, files):
    (image,) = load_data_set(saved(folder, files, ["a"])).train
    return image.instances


def test_a_mask_from_cvats_brush_is_one_fruit(tmp_path):
    brushed = {"iscrowd": 1, "segmentation": MASK, "bbox": [], "attributes": {"occluded": False}}
    (fruit,) = instances_of(tmp_path, coco_with(brushed))
    assert (fruit.crowd, fruit.box, fruit.outline) == (False, BOX, MASK)


@pytest.mark.parametrize(
    "files",
    [
        coco_with({}, {"iscrowd": 1, "segmentation": MASK}),
        coco_with({"ignore": 0}, {"ignore": 1}),
        voc_with(f"{CORNERS}<difficult>0</difficult>", f"{CORNERS}<difficult>1</difficult>"),
        labelme_with({}, {"label": "__ignore__"}, {"label": "_background_"}),
        labelme_with({"flags": {"difficult": False}}, {"flags": {"difficult": True}}),
    ],
)
def test_a_marked_region_is_ignored_and_makes_no_class(tmp_path, files):
    found = instances_of(tmp_path, files)
    assert [(each.label, each.crowd) for each in found] == [("apple", False), ("apple", True)]


def test_an_ignored_region_counts_neither_way_and_hides_no_labelled_fruit(
    tmp_path, scripted_model, capsys
):
    from picking_perception.training.views import View

    region = {"label": "__ignore__", "points": [[0, 0], [60, 40]]}
    data = saved(tmp_path / "data", labelme_with({}, region), ["a"])
    model = scripted_model(["apple"], [(40, 20, 120, 100, 0.9, "apple")])
    assert main(["evaluate", str(data), "--model", model, "--out", str(tmp_path / "out")]) == 0
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert scores["confusion"]["rows"] == [[0, 1], [0, 0]]
    view = View.read(load_data_set(data).train[0], ["apple"], WIDTH, masks=False)
    assert view.image[20:, :60].std() == 0 < view.image[5:15, 50:60].std()


@pytest.mark.parametrize(
    ("files", "box"),
    [
        (coco_with({"attributes": {"occluded": False, "rotation": 90.0}}), TURNED),
        (coco_with({"bbox": [50, 5, 70, 15], "bbox_mode": 0}), (50, 5, 70, 15)),
        (coco_with({"bbox": [], "segmentation": [10, 5, 30, 5, 30, 25]}), BOX),
        (
            coco_with({}, images=[{"id": 1.0, "file_name": "/data/local-files/?d=%61.jpg"}]),
            (50, 5, 70, 15),
        ),
        (
            voc_with(
                f"{CORNERS}<attributes><attribute><name>rotation</name><value>90</value>"
                "</attribute></attributes>"
            ),
            TURNED,
        ),
        (
            voc_with(
                "<robndbox><cx>60</cx><cy>10</cy><w>20</w><h>10</h>"
                f"<angle>{math.pi / 2}</angle></robndbox>"
            ),
            TURNED,
        ),
        (
            labelme_with({"group_id": 0}, {"group_id": 0, "points": [[10, 5], [30, 25]]}),
            (10, 5, 70, 25),
        ),
    ],
)
def test_a_field_that_moves_the_box_is_honoured(tmp_path, files, box):
    (fruit,) = instances_of(tmp_path, files)
    assert fruit.box == pytest.approx(box)


def test_labelmes_masks_and_roboflows_voc_polygons_are_outlines(tmp_path):
    png = cv2.imencode(".png", np.tri(21, dtype=np.uint8) * 255)[1].tobytes()
    mask = {"shape_type": "mask", "points": [BOX[:2], BOX[2:]]}
    polygon = "<polygon><x1>50</x1><y1>5</y1><x2>70</x2><y2>15</y2><x3>50</x3><y3>15</y3></polygon>"
    forms = (
        labelme_with(mask | {"mask": base64.b64encode(png).decode()}),
        voc_with(CORNERS + polygon),
    )
    for number, files in enumerate(forms):
        (fruit,) = instances_of(tmp_path / str(number), files)
        grid = outline_grid(fruit, WIDTH, HEIGHT, 2)
        assert grid[0, 1] < 50 < 200 < grid[1, 0]


def test_spellings_that_look_alike_are_one_class(tmp_path):
    names = ["pomme mûre", "pomme\xa0mûre", " pomme  mu\u0302re\u200b", "Pomme mûre"]
    found = instances_of(tmp_path, labelme_with(*({"label": name} for name in names)))
    assert [each.label for each in found] == ["pomme mûre"] * 4


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (coco_with({"iscrowd": 1}), "every object is marked iscrowd"),
        (coco_with({}, {"bbox": [1, 2, 3, 4, 0.5]}), "annotation number 2: bbox has 5 numbers"),
        (coco_with({"bbox": None}), "bbox must hold numbers"),
        (coco_with({"bbox": [0.1, 0.1, 0.5, 0.5]}), "shares of the image"),
        (coco_with({"segmentation": {"size": [2, 2], "counts": [1, 3]}}), "mask has the size"),
        (coco_with({"segmentation": MASK | {"counts": [9]}}), "do not add up"),
        (coco_with({}, categories=[{"id": 1}, {"id": 1, "name": "b"}]), "same id"),
        (voc_with(CORNERS.replace("50", "50,5")), "bndbox/xmin must hold numbers"),
        (yolo(LABELS) | {"data.yaml": "nc: 2\nnames: [no apple]"}, "nc is 2"),
        ({"x.json": '[{"data": {}, "annotations": []}]'}, "Label Studio's own JSON.*export"),
        ({"x.json": '{"a.jpg1": {"filename": "a.jpg", "regions": []}}'}, "VGG Image"),
        ({"a.jpg.json": '{"size": {}, "objects": []}'}, "Supervisely"),
        ({"x.json": json.dumps([PLAIN])}, "COCO results"),
        ({"x.json": '{"images": [], "annotations": [{"image_id": 1, "caption": ""}]}'}, "captions"),
        ({"annotations.xml": "<annotations><image/></annotations>"}, "CVAT's own XML"),
        ({"_annotations.csv": "filename,xmin"}, "a table"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, files, words):
    with pytest.raises(InputError, match=words):
        load_data_set(saved(tmp_path, files, ["a"]))


@pytest.mark.parametrize("name", ["coco", "voc", "yolo", "yolo polygons"])
def test_another_encoding_is_told_to_be_saved_as_utf8(tmp_path, name):
    with pytest.raises(InputError, match="save it as UTF-8"):
        load_data_set(saved(tmp_path, FORMATS[name], encoding="gbk"))


SPARE = {
    "captions_train.json": '{"images": [{"id": 1}], "annotations": [{"caption": "a tree"}]}',
    "log.json": "{}\n{}",
    "project.xml": "<project",
    "settings.yaml": "a: [",
    "test/b.xml": "<annotation><object/></annotation>",
    "val/v.xml": voc({"v": LABELS["a"]})["Annotations/v.xml"],
}


@pytest.mark.parametrize("name", ["coco", "voc", "labelme", "yolo"])
def test_a_defect_in_what_is_not_used_stops_nothing(tmp_path, name):
    saved(tmp_path / "val", {}, ["v"])
    assert objects_of(load_data_set(saved(tmp_path, FORMATS[name] | SPARE)).train) == EXPECTED


def test_scoring_needs_no_training_split(tmp_path):
    saved(tmp_path / "train", FORMATS["voc"] | {"Annotations/a.xml": "<annotation"})
    saved(tmp_path / "val", FORMATS["voc"])
    assert objects_of(load_data_set(tmp_path, for_scoring=True).val) == EXPECTED
    with pytest.raises(InputError, match=r"train/Annotations/a\.xml"):
        load_data_set(tmp_path)


@pytest.mark.parametrize("exported", [[], ["test"], ["valid", "test"]])
def test_data_yaml_may_name_splits_that_were_not_exported(tmp_path, exported):
    folder = tmp_path / "unpacked"
    for split in ["train", *exported]:
        saved(folder / split, FORMATS["yolo"])
        (folder / split / "labels/classes.txt").unlink()
    lines = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"
    (folder / "data.yaml").write_text(f"{lines}names: [no, 红苹果]", "utf-8")
    data = load_data_set(tmp_path)
    assert objects_of(data.train) == EXPECTED
    assert [image.path.parts[-3] for image in data.val] == exported[:1] * len(LABELS)


@pytest.mark.parametrize("second", ["voc", "coco", "yolo"])
@pytest.mark.parametrize("apart", [False, True])
def test_the_same_labels_in_two_forms_count_once(tmp_path, second, apart):
    saved(tmp_path / "one", FORMATS["labelme"])
    saved(tmp_path / ("two" if apart else "one"), FORMATS[second])
    data = load_data_set(tmp_path)
    assert (len(data.train), objects_of(data.train)) == (len(LABELS), EXPECTED)


def test_a_set_that_changed_format_midway_loses_no_label(tmp_path):
    saved(tmp_path, FORMATS["voc"] | yolo({"a": LABELS["a"]}))
    assert objects_of(load_data_set(tmp_path).train) == EXPECTED
    shutil.rmtree(tmp_path / "labels")
    with pytest.raises(InputError, match=r"a\.txt and .*a\.xml disagree.*give the"):
        load_data_set(saved(tmp_path, yolo({"a": LABELS["a"][:1]})))


def test_several_files_make_up_one_split_and_keep_their_tags(tmp_path):
    for stem in "ab":
        image = {"id": 1, "file_name": f"{stem}.jpg", "scene_map": f"{stem}-map.png"}
        saved(tmp_path, {f"train-{stem}.json": coco_with({}, images=[image]).popitem()[1]}, [stem])
    tags = [image.tags["scene_map"] for image in load_data_set(tmp_path).train]
    assert tags == ["a-map.png", "b-map.png"]
