"""Reading all label files of each format below a folder. A defect is kept with its file."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from picking_perception.core.documents import read_json, read_xml, reading
from picking_perception.core.errors import InputError
from picking_perception.datasets.coco import is_coco, read_coco
from picking_perception.datasets.folder import Folder, labelled_image
from picking_perception.datasets.labelled import LabelledImage, Labels
from picking_perception.datasets.labelme import read_labelme
from picking_perception.datasets.places import SPLITS, Places, split_named_in
from picking_perception.datasets.voc import read_voc
from picking_perception.datasets.yolo import Description, label_files, listed_images, read_yolo

_LABELS_NAME = re.compile("annot|label|instances|coco", re.IGNORECASE)
_SIDE_TASK = re.compile("captions|keypoints|panoptic|stuff|image_info")
"""How COCO and CVAT name the files of other tasks, which may lie beside the instances."""
_log = logging.getLogger(__name__)


def _of_one_image(
    path: Path, read: Callable[[], LabelledImage | None], places: Places
) -> Iterator[Labels]:
    try:
        if image := read():
            yield Labels(path, [image], split=places.split_of(image.path))
    except InputError as error:
        yield Labels(path, split=places.split_of(path), defect=error)


def yolo_form(names: Mapping[int, str], folder: Folder, places: Places) -> list[Labels]:
    classes = list(names.values())
    return [
        replace(labels, classes=classes)
        for path in label_files(folder)
        for labels in _of_one_image(path, partial(read_yolo, path, names, folder), places)
    ]


def described_form(description: Description, folder: Folder, places: Places) -> list[Labels]:
    """YOLO labels, in the splits that a data.yaml gives them."""
    form = with_backgrounds(yolo_form(description.names, folder, places), folder, places)
    if "train" not in description.splits:
        return form
    labelled = {image.path: each for each in form for image in each.images}
    defective = {each.file.stem: each for each in form if each.defect}
    found: dict[Path, Labels] = {}
    # Pointing two at one folder is how people say that they have no split, so the first wins.
    for split in ("train", "val", "test"):
        try:
            with reading(f"{description.file}, {split}"):
                paths = listed_images(description.splits.get(split, []), folder)
        except InputError as error:
            paths = {path for path in labelled if labelled[path].split == split}
            if split == "train" and not paths:
                found[description.file] = Labels(description.file, defect=error)
            elif split != "test":
                _log.warning("%s, so %s", error, "folders decide" if paths else "it is left out")
        for path in sorted(paths - found.keys()):
            known = labelled.get(path) or defective.get(path.stem) or _background(path, places)
            found[path] = replace(known, split=split)
    # A label file whose image is missing is in no list.
    orphans = [each for each in defective.values() if not folder.has_image(each.file.stem)]
    return [*found.values(), *orphans]


def _background(path: Path, places: Places) -> Labels:
    return next(_of_one_image(path, partial(labelled_image, path, ()), places))


def with_backgrounds(form: list[Labels], folder: Folder, places: Places) -> list[Labels]:
    """Labelling tools write no file for an image with nothing in it."""
    labelled = {image.path for each in form for image in each.images}
    own_files = {image.path.parent for e in form for image in e.images if not e.lists_images}
    unread = {each.file.stem for each in form if each.defect}
    bare = [path for path in folder.images if path.parent in own_files and path not in labelled]
    bare = [path for path in bare if path.stem not in unread]
    if bare:
        _log.warning("%d images have no label file, so count as empty: %s, ...", len(bare), bare[0])
    return form + [_background(path, places) for path in bare]


def voc_form(folder: Folder, places: Places) -> list[Labels]:
    def read(path: Path) -> LabelledImage | None:
        with reading(path):
            root = read_xml(path)
            return read_voc(path, root, folder) if root.tag == "annotation" else None

    paths = folder.with_suffix(".xml")
    form = [each for path in paths for each in _of_one_image(path, partial(read, path), places)]
    return [e for e in form if e.images or _may_be_labels(e.file, b"<annotation", folder)]


def json_forms(folder: Folder, places: Places) -> tuple[list[Labels], list[Labels]]:
    """COCO's files, and LabelMe's."""
    coco, labelme = [], []
    for path in folder.with_suffix(".json"):
        try:
            with reading(path):
                content = read_json(path)
        except InputError as error:
            if _may_be_labels(path, b'"shapes"', folder):
                labelme.append(Labels(path, split=places.split_of(path), defect=error))
            elif _may_be_coco(path):
                coco.append(Labels(path, defect=error))
            continue
        if isinstance(content, dict) and "shapes" in content:
            read = reading(path)(partial(read_labelme, path, content, folder))
            labelme += _of_one_image(path, read, places)
        elif is_coco(content):
            try:
                with reading(path):
                    coco.append(read_coco(path, content, folder))
            except InputError as error:
                coco.append(Labels(path, defect=error))
    return _in_splits(coco, folder), labelme


def _may_be_labels(path: Path, sign: bytes, folder: Folder) -> bool:
    return folder.has_image(path.stem) or sign in path.read_bytes()


def _may_be_coco(path: Path) -> bool:
    is_named = _LABELS_NAME.search(path.stem) or path.stem in SPLITS
    has_keys = re.search(rb'"(images|category_id)"', path.read_bytes())
    return bool(is_named or has_keys) and not _SIDE_TASK.search(path.stem)


def _in_splits(files: list[Labels], folder: Folder) -> list[Labels]:
    files = [each for each in files if not _SIDE_TASK.search(each.file.stem)] or files
    splits = {e.file: split_named_in(e.file.relative_to(folder.root).parts) for e in files}
    plain = [path for path in splits if path.stem in SPLITS]
    kept = []
    for labels in files:
        path = labels.file
        # train.json outranks train-boxes.json, and both outrank the file they were split from.
        outranked = path not in plain and splits[path] in {splits[other] for other in plain}
        if outranked or (not splits[path] and "train" in splits.values()):
            _log.warning("%s is not used: other files there make up the splits", path)
        else:
            kept.append(replace(labels, split=splits[path] or "train"))
    return kept
