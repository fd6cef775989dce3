"""No photo is passed over, overwritten or counted twice, and no output is left half written."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import PIL.Image
import pytest

from picking_perception.cli.main import main
from picking_perception.reporting.tables import csv_rows
from picking_perception.sources.images import IMAGE_SUFFIXES, read_image, write_image

PHOTO = np.full((320, 320, 3), 200, np.uint8)


@pytest.fixture
def detect(tmp_path, monkeypatch, scripted_model):
    """The start of a command line."""
    monkeypatch.chdir(tmp_path)
    write_image(Path("in/a.jpg"), PHOTO)
    model = scripted_model(["apple"], [(10, 10, 90, 90, 0.9, "apple")])
    return ["detect", "--model", model, "--runtime", "cpu", "--coco", "found.json"]


def names_found():
    return sorted({entry["file_name"] for entry in json.loads(Path("found.json").read_text())})


def write_video(name):
    video = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 320))
    for frame in np.random.default_rng(0).integers(0, 256, (6, *PHOTO.shape), np.uint8):
        video.write(frame)
    video.release()


def test_each_photo_is_read_or_named(detect, capsys, caplog):
    shutil.copy("in/a.jpg", "in/b.jfif")
    for name in ("a.DNG", "c.HEIC", "d.unknown", "labels.txt"):
        Path("in", name).write_bytes(b"\0\0\0\x18ftypheic")
    assert main([*detect, "in", "--annotate", "drawn"]) == 2
    assert names_found() == ["a.jpg", "b.jfif"]
    error = capsys.readouterr().err
    assert "c.HEIC is in a format that is not read" in error
    assert "a.DNG" not in error
    assert "1 passed over as no photo or video, such as 'in/d.unknown'" in caplog.text


@pytest.mark.skipif(".avif" not in IMAGE_SUFFIXES, reason="needs a Pillow with AVIF")
def test_avif_is_read(detect):
    PIL.Image.fromarray(PHOTO).save("in/b.avif")
    assert main([*detect, "in"]) == 0
    assert names_found() == ["a.jpg", "b.avif"]


@pytest.mark.parametrize("given", ["bag", "bag/bag_0.mcap"])
def test_a_bag_is_sent_to_replay(detect, capsys, given):
    Path("bag").mkdir()
    Path("bag/bag_0.mcap").write_bytes(b"\x89MCAP0\r\n")
    assert main([*detect, given]) == 2
    assert "give it to `replay`" in capsys.readouterr().err


def test_annotate_never_replaces_a_photo(detect, capsys):
    write_image(Path("holiday/a.jpg"), PHOTO // 2)
    before = Path("holiday/a.jpg").read_bytes()
    assert main([*detect, "in", "--annotate", "holiday"]) == 2
    assert "holiday/a.jpg exists" in capsys.readouterr().err
    assert Path("holiday/a.jpg").read_bytes() == before


def test_earlier_results_are_replaced_and_never_counted(detect):
    names = ["a.jpg", "b.bmp", "b.png", "b.tif", "b.webp", "c.avi"]
    for name in names[1:-1]:
        write_image(Path("in", name), PHOTO)
    write_video("in/c.avi")
    for folder in ("in/drawn", "in/drawn", "in/again"):
        assert main([*detect, "in", "--annotate", folder]) == 0
        assert names_found() == names
    assert all(read_image(Path("in/drawn", name)).shape == PHOTO.shape for name in names[:-1])
    assert sum(iter(cv2.VideoCapture("in/drawn/c.avi.mp4").grab, False)) == 6


def run_after(preparation, arguments):
    code = f"{preparation}\nfrom picking_perception.cli.main import main\nraise SystemExit(main())"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("given", ["row.avi", "noise.png"])
def test_a_file_that_does_not_fit_on_the_disk_fails_the_run(detect, given):
    write_video("row.avi")
    write_image(Path("noise.png"), np.random.default_rng(0).integers(0, 256, PHOTO.shape, np.uint8))
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    result = run_after(limit, [*detect, given, "--annotate", "drawn"])
    assert result.returncode == 2
    assert f"drawn/{given}" in result.stderr
    assert "make room" in result.stderr
    assert not list(Path("drawn").iterdir())


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_killed_run_leaves_nothing_partial(detect, name):
    write_video("row.avi")
    preparation = (
        f"import signal; signal.signal(signal.{name}, signal.SIG_DFL)\n"
        "from picking_perception.reporting.photos import AnnotatedCopies as Copies\n"
        "add = Copies.add\n"
        f"Copies.add = lambda *given: (add(*given), signal.raise_signal(signal.{name}))"
    )
    assert run_after(preparation, [*detect, "row.avi", "--annotate", "drawn"]).returncode == 130
    assert not [*Path().glob(".partial*"), *Path().glob("found*"), *Path("drawn").iterdir()]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_cell_is_a_formula_wherever_a_spreadsheet_splits(tmp_path, separator):
    with csv_rows(tmp_path / "t.csv") as add:
        add(["a;=1+1;b\t=2.jpg", "rot;=3", 4])
    with (tmp_path / "t.csv").open(newline="") as file:
        (cells,) = csv.reader(file, delimiter=separator)
    assert cells[0].startswith("a;=1+1;b\t=2.jpg")
    assert not any(cell.startswith("=") for cell in cells)


def test_the_version_is_the_packages(capsys):
    version = ElementTree.parse(Path(__file__).parents[2] / "package.xml").findtext("version")
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"picking-perception {version}\n"
