import runpy
from pathlib import Path

import pytest
import yaml

from picking_perception.settings import Settings, load_settings

ROOT = Path(__file__).parents[2]


def test_the_reference_page_is_current():
    writer = runpy.run_path(ROOT / "tools" / "write_reference.py")
    page = writer["PAGE"].read_text(encoding="utf-8")
    assert page == writer["page"](), "run `make reference`"
    assert all(f"| `{declared.name}` |" in page for declared in Settings.declarations())


@pytest.mark.parametrize(
    ("name", "depth"),
    [
        ("d435", "aligned_depth"),
        ("d405", "aligned_depth"),
        ("zed", "depth_registered"),
        ("conveyor", ""),
    ],
)
def test_a_shipped_config_is_found_by_name(name, depth):
    settings = load_settings(Path(name))
    assert settings == load_settings(ROOT / "config" / f"{name}.yaml")
    assert depth in settings.depth_topic if depth else not settings.depth_topic


@pytest.mark.parametrize("name", ["d435", "d405", "zed", "conveyor"])
def test_a_settings_file_of_the_first_release_keeps_every_value(name):
    file = ROOT / "test" / "released" / f"{name}.yaml"
    written = next(iter(yaml.safe_load(file.read_text()).values()))["ros__parameters"]
    settings = load_settings(file)
    assert {key: getattr(settings, key) for key in written} == written
