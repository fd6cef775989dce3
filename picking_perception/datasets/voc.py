"""Pascal VOC, as labelImg writes it: one XML file for each image."""

from pathlib import Path
from xml.etree import ElementTree

from picking_perception.core.errors import InputError
from picking_perception.datasets.folder import Folder, labelled_image
from picking_perception.datasets.labelled import Instance, LabelledImage


def read_voc(path: Path, folder: Folder) -> LabelledImage:
    root = ElementTree.parse(path).getroot()
    if root.tag != "annotation":
        raise InputError(f"expected Pascal VOC's <annotation>, found <{root.tag}>")
    instances = []
    for item in root.findall("object"):
        x1, y1, x2, y2 = (
            float(_text(item, f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax")
        )
        instances.append(Instance(_text(item, "name"), (x1, y1, x2, y2)))
    width, height = (int(float(root.findtext(f"size/{k}") or 0)) for k in ("width", "height"))
    # Files get renamed in pairs, which leaves the name inside them stale.
    stated = "" if folder.has_image(path.stem) else (root.findtext("filename") or "").strip()
    return labelled_image(folder.image_for(path, stated), instances, (width, height))


def _text(item: ElementTree.Element, name: str) -> str:
    if text := (item.findtext(name) or "").strip():
        return text
    raise InputError(f"an <object> has no {name}")
