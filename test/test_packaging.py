import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def files_in(folder):
    return {
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }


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

    code = "from picking_perception.resources import *; print(resource_folder('models'))"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=package.parent, text=True)
    assert Path(found.strip()) == share / "models"
