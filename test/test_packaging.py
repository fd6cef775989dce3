import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[1]
ROSDEP_KEYS = {each.text for each in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}


def files_in(folder):
    return {
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }


def test_rosdep_brings_every_ros_package_that_is_imported():
    sources = [*(ROOT / "picking_perception").rglob("*.py"), *(ROOT / "launch").glob("*.py")]
    pattern = r"^\s*(?:from|import) (rcl\w+|launch\w*|\w+_(?:msgs|srvs))\b"
    imported = {name for path in sources for name in re.findall(pattern, path.read_text(), re.M)}
    assert "rclpy" in imported
    assert imported <= ROSDEP_KEYS


def test_rosdep_and_the_documented_pip_line_bring_every_requirement():
    block = re.search(r"install_requires=\[(.*?)\]", (ROOT / "setup.py").read_text(), re.S)[1]
    required = re.findall(r'"(([\w.-]+)[^";]*)', block)
    line = re.search(r"pip install --user(.*\\\n)*.*", (ROOT / "docs/install.md").read_text())[0]
    keys = {"opencv-python-headless": "opencv", "pillow": "pil", "PyYAML": "yaml"}
    assert required
    for requirement, name in required:
        assert f"python3-{keys.get(name, name)}" in ROSDEP_KEYS or requirement in line
    assert "opencv" not in line


def test_an_installed_wheel_holds_everything_and_finds_it(tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "out", "*.egg-info"))
    options = [
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--ignore-installed",
        "--no-compile",
    ]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "--prefix", prefix, source], check=True
    )

    (package,) = (path.parent for path in prefix.rglob("picking_perception/py.typed"))
    (share,) = (path.parent for path in prefix.rglob("package.xml"))
    assert files_in(package) == files_in(ROOT / "picking_perception")
    for folder in ("models", "config", "launch"):
        assert files_in(share / folder) == files_in(ROOT / folder)
    assert [path.name for path in (share.parents[1] / "bin").iterdir()] == ["picking-perception"]
    assert os.access(share.parents[1] / "lib" / "picking_perception" / "node", os.X_OK)

    code = "from picking_perception.core.resources import *; print(resource_folder('models'))"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=package.parent, text=True)
    assert Path(found.strip()) == share / "models"
