"""Pascal VOC, as labelImg, CVAT and Roboflow write it: one XML file for each image."""

import math
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from picking_perception.core.documents import is_set, number, numbers, reading
from picking_perception.core.errors import InputError
from picking_perception.datasets.folder import Folder, labelled_image
from picking_perception.datasets.labelled import Instance, LabelledImage


def read_voc(path: Path, root: Element, folder: Folder) -> LabelledImage:
    instances = []
    for place, item in enumerate(root.findall("object"), start=1):
        with reading(f"object number {place}"):
            if not is_set(item.findtext("deleted")):
                instance = _instance(item)
                instances.append(replace(instance, crowd=is_set(item.findtext("difficult"))))
    sides = ((root.findtext(f"size/{k}") or "").strip() or 0 for k in ("width", "height"))
    width, height = (int(number(side, "size")) for side in sides)
    # Files get renamed in pairs, which leaves the name inside them stale.
    stated = "" if folder.has_image(path.stem) else (root.findtext("filename") or "").strip()
    return labelled_image(folder.image_for(path, stated), instances, (width, height))


def _instance(item: Element) -> Instance:
    if item.find("robndbox") is not None:  # roLabelImg
        x, y, width, height, radians = _numbers(item, "robndbox", "cx", "cy", "w", "h", "angle")
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return Instance(_text(item, "name"), box).rotated(radians)
    x1, y1, x2, y2 = _numbers(item, "bndbox", "xmin", "ymin", "xmax", "ymax")
    instance = Instance(_text(item, "name"), (x1, y1, x2, y2))
    # Roboflow lists a polygon as x1, y1, x2, y2 and so on.
    corners = [each.text for each in item.findall("polygon/*") if each.tag[1:].isdecimal()]
    if len(corners) >= 6 and not len(corners) % 2:
        return replace(instance, outline=[numbers(corners, "polygon")])
    degrees = item.findtext("attributes/attribute[name='rotation']/value") or 0  # CVAT
    return instance.rotated(math.radians(number(degrees, "rotation")))


def _numbers(item: Element, parent: str, *names: str) -> list[float]:
    return [number(_text(item, f"{parent}/{name}"), f"{parent}/{name}") for name in names]


def _text(item: Element, name: str) -> str:
    if text := (item.findtext(name) or "").strip():
        return text
    raise InputError(f"it has no {name}")
