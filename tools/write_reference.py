"""Writes the settings tables of docs/reference.md from the settings' declarations."""

import json
from pathlib import Path

from picking_perception.detection.settings import DetectionSettings
from picking_perception.picking.settings import ArmSettings, PickingSettings
from picking_perception.reporting.settings import CountSettings, PickLogSettings
from picking_perception.settings import NodeSettings
from picking_perception.sources.settings import SourceSettings

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
MARK = "<!-- `make reference` writes the rest of this page. -->"
GROUPS = {
    "Inputs": SourceSettings,
    "Detection": DetectionSettings,
    "Each arm": ArmSettings,
    "Picking": PickingSettings,
    "Node": NodeSettings,
    "Pick log": PickLogSettings,
    "Count": CountSettings,
}


def table(group):
    yield "| setting | default | allowed | live | meaning |"
    yield "|---|---|---|---|---|"
    inherited = [*group.__base__.declarations()]
    for declared in [*group.declarations()][len(inherited) :]:
        default, live = json.dumps(declared.default), "yes" if declared.live else ""
        cells = f"`{declared.name}`", f"`{default}`", declared.allowed, live, declared.help
        yield f"| {' | '.join(cells)} |"


def page():
    lines = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK]
    for title, group in GROUPS.items():
        lines += ["", f"### {title}", "", *table(group)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
