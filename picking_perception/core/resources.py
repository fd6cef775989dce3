"""Where the shipped models, config files and launch files are, however they were installed."""

from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from picking_perception.core.errors import PickingError


def resource_folder(name: Literal["models", "config", "launch"]) -> Path:
    package = Path(__file__).resolve().parents[1]
    # An editable or symlinked install runs from the checkout.
    if (package.parent / "package.xml").is_file():
        return package.parent / name
    # pip and colcon both put the package somewhere below the prefix that holds share/.
    for prefix in package.parents:
        folder = prefix / "share" / package.name / name
        if folder.is_dir():
            return folder
    raise PickingError(f"share/{package.name}/{name} is missing above {package}; install again")


def version() -> str:
    """From package.xml, which every kind of install puts beside the resources."""
    manifest = ElementTree.parse(resource_folder("config").parent / "package.xml")
    return manifest.findtext("version", "")
