"""Telling which format a data set is in, and which of its images are for validation."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from picking_perception.core.errors import InputError
from picking_perception.datasets.coco import read_coco
from picking_perception.datasets.folder import Folder, labelled_image, reading, text_lines
from picking_perception.datasets.labelled import DataSet, LabelledImage, Labels
from picking_perception.datasets.labelme import read_labelme
from picking_perception.datasets.voc import read_voc
from picking_perception.datasets.yolo import class_names, listed_images, read_yolo

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_log = logging.getLogger(__name__)

Parts = dict[str, list[Labels]]
"""Labels by the name of their split. Those that are in none count as "train"."""


def load_data_set(path: Path) -> DataSet:
    """Reads a COCO file, a data.yaml, or a folder of COCO, YOLO, Pascal VOC or LabelMe labels."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    path = path.resolve() if ".." in path.parts else path.absolute()
    parts = _read_folder(Folder(path)) if path.is_dir() else _read_file(path)
    everything = [labels for part in parts.values() for labels in part]
    train, val = (
        tuple(sorted((i for labels in part for i in labels.images), key=lambda image: image.path))
        for part in (parts.get("train", []), parts.get("val") or parts.get("test", []))
    )
    used = {instance.label for image in train + val for instance in image.instances}
    if not used:
        raise InputError(f"{path}: found no labelled object in COCO, YOLO, VOC or LabelMe form")
    declared = [name for labels in everything for name in labels.classes if name in used]
    classes = tuple(dict.fromkeys([*declared, *sorted(used)]))
    return DataSet(classes, train, val, everything[0].credit)


def _read_file(path: Path) -> Parts:
    if path.suffix.lower() in (".yaml", ".yml"):
        return _yolo_with_description(path)
    content = _json(path) if path.suffix.lower() == ".json" else {}
    if "images" not in content:
        raise InputError(f"{path}: expected a COCO labels file, a data.yaml or a folder")
    folder = Folder(path.parent)
    with reading(path):
        labels = read_coco(path, content, folder if folder.images else Folder(path.parents[1]))
    return {"train": [labels]}


def _read_folder(folder: Folder) -> Parts:
    for path in folder.with_suffix(".yaml", ".yml"):
        if path.parent == folder.root and "names" in _yaml(path):
            return _yolo_with_description(path)
    coco: dict[Path, Labels] = {}
    images: list[LabelledImage] = []
    class_lists = {
        path: class_names(text_lines(path))
        for path in folder.with_suffix(".txt", ".names")
        if path.name.lower() == "classes.txt" or path.suffix == ".names"
    }
    has_yolo_labels = any(folder.has_image(path.stem) for path in folder.with_suffix(".txt"))
    if class_lists and has_yolo_labels:
        (first, names), *others = class_lists.items()
        for other, other_names in others:
            if other_names != names:
                raise InputError(f"{first} and {other} list different classes: make them agree")
        return _parts_by_place(_yolo_images(names, folder), list(names.values()), folder)
    for path in folder.with_suffix(".json"):
        content = _json(path)
        with reading(path):
            if "shapes" in content:
                images.append(read_labelme(path, content, folder))
            elif "images" in content:
                coco[path] = read_coco(path, content, folder)
    if coco:
        return _coco_parts(coco, folder)
    for path in folder.with_suffix(".xml"):
        with reading(path):
            images.append(read_voc(path, folder))
    if images:
        return _parts_by_place(_with_backgrounds(images, folder), (), folder)
    if has_yolo_labels:
        raise InputError(f"{folder.root}: YOLO labels need a classes.txt or data.yaml beside them")
    return {}


def _json(path: Path) -> dict[str, Any]:
    with reading(path):
        content = json.loads(path.read_bytes())
    return content if isinstance(content, dict) else {}


def _yaml(path: Path) -> dict[str, Any]:
    with reading(path):
        # The base loader keeps every scalar as text: a class may be called "no" or "1.0".
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)
    return content if isinstance(content, dict) else {}


def _split_named_in(names: Sequence[str]) -> str:
    """By the innermost name that speaks of one split only, as `train_test_split` does not."""
    for name in reversed(names):
        splits = {_SPLITS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLITS}
        if len(splits) == 1:
            return splits.pop()
    return ""


def _coco_parts(files: Mapping[Path, Labels], folder: Folder) -> Parts:
    splits = {path: _split_named_in(path.relative_to(folder.root).parts) for path in files}
    plain = [path for path in files if path.stem in _SPLITS]
    parts: Parts = {}
    seen: dict[tuple[str, Path], Path] = {}
    for path, labels in files.items():
        # train.json outranks train-boxes.json, and both outrank the file they were split from.
        outranked = path not in plain and splits[path] in {splits[other] for other in plain}
        if outranked or (not splits[path] and "train" in splits.values()):
            _log.warning("%s is not used: other files there make up the splits", path)
            continue
        split = splits[path] or "train"
        for image in labels.images:
            if (other := seen.setdefault((split, image.path), path)) != path:
                raise InputError(f"{other} and {path} both label {image.path}: keep one of them")
        parts.setdefault(split, []).append(labels)
    return parts


def _with_backgrounds(images: list[LabelledImage], folder: Folder) -> list[LabelledImage]:
    """Labelling tools write no file for an image with nothing in it."""
    labelled = {image.path for image in images}
    if len(labelled) < len(images):
        paths = [image.path for image in images]
        twice = next(path for path in paths if paths.count(path) > 1)
        raise InputError(f"{twice} has two label files: keep one of them")
    places = {path.parent for path in labelled}
    bare = [path for path in folder.images if path.parent in places and path not in labelled]
    if bare:
        _log.warning("%d images have no label file, so count as empty: %s, ...", len(bare), bare[0])
    return images + [labelled_image(path, ()) for path in bare]


def _parts_by_place(images: list[LabelledImage], classes: Sequence[str], folder: Folder) -> Parts:
    """Splits as the images' folders are named, or as train.txt and val.txt list them."""
    listed = {
        PureWindowsPath(name).name: _SPLITS[path.stem]
        for path in folder.with_suffix(".txt")
        if path.stem in _SPLITS and path.parent.name not in ("Segmentation", "Layout")
        for name in text_lines(path)
    }
    groups: dict[str, list[LabelledImage]] = {}
    for image in images:
        folders = image.path.parent.relative_to(folder.root).parts
        in_list = listed.get(image.path.name) or listed.get(image.path.stem)
        split = _split_named_in(folders) or in_list or "train"
        groups.setdefault(split, []).append(image)
    return {split: [Labels(group, classes)] for split, group in groups.items()}


def _yolo_images(names: Mapping[int, str], folder: Folder) -> list[LabelledImage]:
    files = [
        path
        for path in folder.with_suffix(".txt")
        if folder.has_image(path.stem)
        or ("labels" in path.relative_to(folder.root).parts and path.stem != "classes")
    ]
    return _with_backgrounds([read_yolo(path, names, folder) for path in files], folder)


def _yolo_with_description(path: Path) -> Parts:
    description = _yaml(path)
    with reading(path):
        if "kpt_shape" in description:
            raise InputError("its labels are keypoints: export boxes or polygons")
        names = class_names(description["names"])
        # `path` is often of another machine, and then the data lie beside the file.
        root = (path.parent / description.get("path", "")).resolve()
        folder = Folder(root if description.get("path") and root.is_dir() else path.parent)
        train, val = (listed_images(description.get(key) or [], folder) for key in ("train", "val"))
    images, classes = _yolo_images(names, folder), list(names.values())
    if not train:
        return _parts_by_place(images, classes, folder)
    labelled = {image.path: image for image in images}
    # Pointing both at one folder is how people say that they have no split.
    splits = {"train": train, "val": val - train}
    return {
        split: [Labels([labelled.get(p) or labelled_image(p, ()) for p in paths], classes)]
        for split, paths in splits.items()
    }
