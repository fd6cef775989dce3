import socket
import sys
from dataclasses import replace

import numpy as np
import pytest

from picking_perception.cli.bug_report import anonymous
from picking_perception.cli.main import main
from picking_perception.core.detections import Detections
from picking_perception.core.scene import SceneMap
from picking_perception.detection.comparison import Agreement


@pytest.mark.parametrize("module", ["onnx", "rosbags"])
def test_a_forgotten_pip_line_is_named(monkeypatch, capsys, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert main(["doctor"]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert module in said
    assert "pip line" in said


def test_a_cache_that_cannot_be_written_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnx", None)  # Spares the test the runtimes.
    monkeypatch.setenv("XDG_CACHE_HOME", __file__)
    main(["doctor"])
    assert "set XDG_CACHE_HOME to a writable folder" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("user", "text", "expected"),
    [
        ("ada", "/srv/people/ada/.cache/a is full", "~/.cache/a is full"),
        ("ada", "/mnt/ada_ws/best.onnx on ada@rover-7", "/mnt/USER_ws/best.onnx on USER@HOST"),
        ("ada", "/home/grace/lib.so has no adapter", "~/lib.so has no adapter"),
        ("nvidia", "check nvidia-smi in /home/nvidia", "check nvidia-smi in ~"),
    ],
)
def test_a_report_names_nobody(monkeypatch, user, text, expected):
    monkeypatch.setenv("HOME", f"/srv/people/{user}")
    monkeypatch.setenv("LOGNAME", user)
    monkeypatch.setattr(socket, "gethostname", lambda: "rover-7")
    assert anonymous(text) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"boxes": np.array([[5.0, 0, 15, 10]])},
        {"scores": np.array([]), "boxes": np.empty((0, 4)), "classes": np.array([]), "masks": None},
        {"masks": np.zeros((1, 4, 4), bool)},
        {"scene": SceneMap(np.zeros((4, 4), np.uint8))},
    ],
    ids=["moved", "missed", "mask", "scene"],
)
def test_a_runtime_must_agree_in_boxes_masks_and_scene(change):
    box, ones = np.array([[0.0, 0, 10, 10]]), np.ones((4, 4), np.uint8)
    exact = Detections(box, np.array([0.9]), np.array([0]), ones[None] > 0, scene=SceneMap(ones))
    assert Agreement.between([exact], [exact], 0.3).is_enough
    assert not Agreement.between([replace(exact, **change)], [exact], 0.3).is_enough
