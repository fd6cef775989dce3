"""Telling which formats a data set is in, and which of its images are for validation."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from picking_perception.core.documents import read_json, reading
from picking_perception.core.errors import InputError
from picking_perception.datasets import forms
from picking_perception.datasets.about import About, licence_file_in
from picking_perception.datasets.classes import class_spellings, in_classes
from picking_perception.datasets.coco import is_coco, read_coco
from picking_perception.datasets.folder import Folder
from picking_perception.datasets.foreign import LABEL_SUFFIXES, foreign_cause
from picking_perception.datasets.labelled import DataSet, LabelledImage, Labels
from picking_perception.datasets.places import Places
from picking_perception.datasets.results import is_results, read_results
from picking_perception.datasets.yolo import label_files, listed_classes, read_description

_YAML_SUFFIXES = (".yaml", ".yml")
_NAMES_KEY = re.compile(rb"\bnames\W?\s*:")


def load_data_set(path: Path, *, for_scoring: bool = False) -> DataSet:
    """Reads a COCO file, a data.yaml, or a folder of COCO, YOLO, Pascal VOC or LabelMe labels.

    `for_scoring`, a set with a split gives only its validation images.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist")
    path = path.resolve() if ".." in path.parts else path.absolute()
    everything = _read_folder(Folder(path)) if path.is_dir() else _read_file(path)
    held = "val" if any(each.split == "val" for each in everything) else "test"
    val = [each for each in everything if each.split == held]
    train = [each for each in everything if each.split == "train" and not (for_scoring and val)]
    parts = _images(train), _images(val)
    images = parts[0] + parts[1]
    spellings = class_spellings(images, [name for each in everything for name in each.classes])
    if not spellings:
        raise InputError(_why_no_object(path, images))
    train_images, val_images = (tuple(in_classes(i, spellings) for i in part) for part in parts)
    stated = [each.about for each in everything]
    # A file beside a lone label file may be about something else.
    about = About.of_all([*stated, licence_file_in(path)] if path.is_dir() else stated)
    return DataSet(tuple(spellings.values()), train_images, val_images, about)


def _images(split: Sequence[Labels]) -> list[LabelledImage]:
    """Only now is the split known to be needed, so only now do its defects count."""
    seen: dict[Path, tuple[Path, LabelledImage]] = {}
    for labels in split:
        if labels.defect:
            raise labels.defect
        for image in labels.images:
            other, known = seen.setdefault(image.path, (labels.file, image))
            if known.instances != image.instances:
                files = f"{other} and {labels.file} both label"
                twice = f"two entries of {other} label" if other == labels.file else files
                raise InputError(f"{twice} {image.path}: keep one of them")
    return [seen[path][1] for path in sorted(seen)]


def _why_no_object(path: Path, images: Sequence[LabelledImage]) -> str:
    if any(image.instances for image in images):
        return f"{path}: every object is marked iscrowd, difficult or ignore: clear that mark"
    files = Folder(path).with_suffix(*LABEL_SUFFIXES) if path.is_dir() else []
    usual = f"{path}: found no labelled object in COCO, YOLO, VOC or LabelMe form"
    return next(filter(None, map(foreign_cause, files)), usual)


def _read_file(path: Path) -> list[Labels]:
    if path.suffix.lower() in _YAML_SUFFIXES:
        return _described(path)
    with reading(path):
        content: Any = read_json(path) if path.suffix.lower() == ".json" else {}
    if not (is_coco(content) or is_results(content)):
        raise InputError(
            foreign_cause(path)
            or f"{path} is no COCO file or data.yaml: for YOLO, VOC or LabelMe, give the folder"
        )
    folder = Folder(path.parent)
    folder = folder if folder.images else Folder(path.parents[1])
    with reading(path):
        return [(read_coco if is_coco(content) else read_results)(path, content, folder)]


def _described(path: Path) -> list[Labels]:
    description = read_description(path)
    folder = Folder(description.root)
    form = forms.described_form(description, folder, Places(folder))
    return [replace(labels, about=description.about) for labels in form]


def _read_folder(folder: Folder) -> list[Labels]:
    has_yolo = any(folder.has_image(path.stem) for path in label_files(folder))
    described = [
        path
        for path in folder.with_suffix(*_YAML_SUFFIXES)
        if path.stem == "data" or _NAMES_KEY.search(path.read_bytes())
    ]
    on_top = [path for path in described if path.parent == folder.root]
    if has_yolo and on_top:
        return _described(on_top[0])
    names, places = listed_classes(folder) if has_yolo else {}, Places(folder)
    yolo = forms.yolo_form(names, folder, places) if names else []
    found = _merged([yolo, *forms.json_forms(folder, places), forms.voc_form(folder, places)])
    if found:
        return forms.with_backgrounds(found, folder, places)
    described = on_top[:1] or described
    if len(described) > 1:
        raise InputError(f"there are several data sets: give {' or '.join(map(str, described))}")
    if has_yolo and not described:
        raise InputError(f"{folder.root}: YOLO labels need a classes.txt or data.yaml beside them")
    return _described(described[0]) if described else _results_in(folder)


def _results_in(folder: Folder) -> list[Labels]:
    """A model's results serve only in a folder that has no other labels."""
    files = []
    for path in folder.with_suffix(".json"):
        with suppress(InputError), reading(path):
            files += [path] * is_results(read_json(path))
    if len(files) > 1:
        raise InputError(f"there are several lists of results: give {' or '.join(map(str, files))}")
    with reading(folder.root):
        return [read_results(path, read_json(path), folder) for path in files]


def _merged(all_forms: Sequence[list[Labels]]) -> list[Labels]:
    """Each image's labels from the first format that has them. The others must agree."""
    earlier: dict[tuple[str, int], list[tuple[Path, LabelledImage]]] = {}
    merged: list[Labels] = []
    for form in all_forms:
        others = (e for other in all_forms if other is not form for e in other)
        elsewhere = {image.path.stem for each in others for image in each.images}
        for labels in form:
            for image in labels.images:
                _check_agreement(labels.file, image, earlier.get(_identity(image), []))
            fresh = [image for image in labels.images if _identity(image) not in earlier]
            # A damaged file is not needed where another format has its image's labels.
            if fresh or (labels.defect and labels.file.stem not in elsewhere):
                merged.append(replace(labels, images=fresh))
        for labels in form:
            for image in labels.images:
                earlier.setdefault(_identity(image), []).append((labels.file, image))
    return merged


def _identity(image: LabelledImage) -> tuple[str, int]:
    """The same for the copies of a photo that each format's export brings along."""
    return image.path.stem, image.path.stat().st_size


def _check_agreement(
    file: Path, image: LabelledImage, rivals: Sequence[tuple[Path, LabelledImage]]
) -> None:
    if rivals and not any(_counts(image) & _counts(other) for _, other in rivals):
        raise InputError(
            f"{rivals[0][0]} and {file} disagree on how many objects {image.path.name} has: give "
            "the COCO file or the folder that holds the right labels, or move the others away"
        )


def _counts(image: LabelledImage) -> set[int]:
    """Converters either keep ignored regions as objects, or leave them out."""
    return {len(image.instances), sum(not each.crowd for each in image.instances)}
