"""Tests that need the stand-ins. test_gpu_stand_in.py runs them in a process of their own."""

import ctypes
import errno
import itertools
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from pathlib import Path

import numpy as np
import pytest
import tensorrt

from picking_perception.cli.main import main
from picking_perception.core.errors import InferenceError
from picking_perception.detection.comparison import Agreement
from picking_perception.detection.detector import Detector
from picking_perception.detection.model import model_path
from picking_perception.detection.runtimes import catalogue, engine_builder, tensor_rt
from picking_perception.detection.runtimes.tensor_rt import build_engine
from picking_perception.detection.settings import DetectionSettings
from picking_perception.sources.images import read_image

LIT, DARK = np.full((320, 320, 3), 200, np.uint8), np.zeros((320, 320, 3), np.uint8)
PICTURE = read_image(model_path("apple") / "reference.jpg")[:352]


class Driver:
    """The stand-in's variables, as attributes."""

    def __getattr__(self, name):
        return ctypes.c_int.in_dll(tensorrt.driver, name).value

    def __setattr__(self, name, value):
        ctypes.c_int.in_dll(tensorrt.driver, name).value = value
        catalogue.compute_capability.cache_clear()


driver = Driver()


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    """An Orin with an empty cache and no torch. Nothing may be misused, or left on its GPU."""
    driver.capability, driver.version, driver.failing_call = 87, 12060, -1
    driver.misuses = driver.graph_launches = driver.is_lost = 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(tensor_rt, "build_engine", engine_builder.build)  # Saves a process.
    yield
    assert (driver.misuses, tensorrt.driver.live_objects(), len(tensorrt.on_gpu)) == (0, 0, 0)


@pytest.fixture
def trouble(monkeypatch):
    return lambda name: monkeypatch.setenv("STAND_IN_TROUBLE", name)


@pytest.fixture
def own_process(monkeypatch):
    monkeypatch.setattr(tensor_rt, "build_engine", build_engine)


@pytest.fixture
def said():
    return []


@pytest.fixture
def model(scripted_model):
    return scripted_model(["apple"], [[100, 100, 150, 150, 0.9, "apple"]])


@pytest.fixture
def start(model, said):
    def start(**changes):
        said.clear()
        usual = {"model": model, "runtime": "tensorrt", "precision": "fp32", "threads": 1}
        return Detector(DetectionSettings(**usual | changes), said.append)

    return start


def follows_its_input(detector):
    return [len(detector.detect(image)) for image in (LIT, DARK, LIT)] == [1, 0, 1]


def in_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_apple_gives_the_cpus_results_on_an_orin_and_a_gtx_1060(start, monkeypatch, precision):
    if precision == "int8":
        driver.capability = 61
        flags = IntEnum("Flag", {"EXPLICIT_BATCH": 0})
        monkeypatch.setattr(tensorrt, "NetworkDefinitionCreationFlag", flags)
    images = [PICTURE, PICTURE[::-1].copy()]
    with start(model="apple", runtime="auto", precision="auto") as detector:
        assert (detector.runtime_name, detector.precision) == ("tensorrt", precision)
        before = driver.graph_launches
        found = list(map(detector.detect, images))
        assert driver.graph_launches == before + len(images)
    # Only now, as results must outlast both the next frame and the pinned memory.
    expected = list(map(start(model="apple", runtime="cpu").detect, images))
    alike = Agreement.between(found, expected, detector.min_score)
    assert min(alike.boxes, alike.masks, alike.scene) >= 0.9


def test_each_of_loading_running_and_closing_may_be_in_another_thread(start):
    detector = in_new_thread(start)
    assert in_new_thread(follows_its_input, detector)
    in_new_thread(detector.close)


def test_a_closed_network_frees_the_gpu_and_refuses_frames(start):
    with start() as detector:
        network = detector.network_at((320, 320))
    network.close()
    network.close()
    assert not tensorrt.on_gpu
    with pytest.raises(InferenceError, match="holds no network"):
        network.infer(LIT, 0.5)


def test_an_engine_that_cannot_be_captured_runs_and_says_so(start, said, trouble):
    trouble("uncapturable")
    with start() as detector:
        assert follows_its_input(detector)
    assert not driver.graph_launches
    assert "no CUDA graph" in said[-1]


def test_whichever_call_fails_the_results_are_right_or_refused(start):
    refusals = 0
    for call in itertools.count():
        driver.failing_call = call
        try:
            with start() as detector:
                assert follows_its_input(detector)
        except InferenceError:
            refusals += 1
        assert (driver.misuses, tensorrt.driver.live_objects()) == (0, 0)
        if driver.failing_call >= 0:
            break
    assert refusals > 10


def test_the_cpu_takes_over_from_a_gpu_that_is_lost(start):
    with start() as detector:
        driver.is_lost = 1
        with pytest.raises(InferenceError, match="ILLEGAL_ADDRESS"):
            detector.detect(LIT)
    with start(runtime="auto") as detector:
        assert follows_its_input(detector)
        assert "a GPU is present but unused" in detector.warnings[0]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("wrong", "its results are wrong"),
        ("no memory", "cannot start the engine"),
        ("free shape", "depends on the image"),
    ],
)
def test_an_engine_that_cannot_serve_is_refused(start, trouble, name, cause):
    trouble(name)
    with pytest.raises(InferenceError, match=cause):
        start()


@pytest.mark.usefixtures("own_process")
def test_an_engine_is_built_once(start, said):
    for builds in (True, False):
        with start() as detector:
            assert follows_its_input(detector)
        assert any("320x320 on Stand-in (sm_87)" in line for line in said) == builds


def test_a_damaged_engine_is_built_anew(start, said, tmp_path):
    start().close()
    (engine,) = tmp_path.rglob("*.engine")
    engine.write_bytes(engine.read_bytes().replace(b"engine", b"damage"))
    start().close()
    assert "building" in said[0]


def test_an_engine_serves_though_the_disk_is_full(start, said, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", full)
    with start() as detector:
        assert follows_its_input(detector)
    assert "cannot be kept" in said[-1]


@pytest.mark.usefixtures("own_process")
@pytest.mark.parametrize(
    ("name", "cause"), [("no kernel", "engine: no implementation"), ("SIGSEGV", "Segmentation")]
)
def test_a_failed_build_is_not_repeated(start, said, trouble, name, cause):
    trouble(name)
    with pytest.raises(InferenceError, match=cause):
        start()
    with pytest.raises(InferenceError, match=f"doctor --build.*{cause}"):
        start()
    assert not said


@pytest.mark.parametrize("cure", ["doctor", "driver", "tensorrt"])
def test_a_failed_build_is_tried_again(start, model, trouble, monkeypatch, cure):
    trouble("unloadable")
    with pytest.raises(InferenceError, match="for another device"):
        start()
    trouble("")
    with pytest.raises(InferenceError, match="an earlier build failed"):
        start()
    if cure == "doctor":
        assert main(["doctor", "--build", f"--model={model}", "--set=depth_topic="]) == 0
    elif cure == "driver":
        driver.version = 13000
    else:
        monkeypatch.setattr(tensorrt, "__version__", "10.4.0")
    start().close()


@pytest.mark.usefixtures("own_process")
def test_an_interrupted_build_is_no_failure(start, trouble, tmp_path):
    trouble("SIGINT")
    with pytest.raises(InferenceError, match="interrupted"):
        start()
    assert not list(tmp_path.rglob("*.failed"))


def test_a_build_ends_with_the_process_that_wants_it(model, trouble, tmp_path):
    trouble("endless")
    script = (
        "from picking_perception.detection.detector import Detector, DetectionSettings;"
        f"Detector(DetectionSettings(model={model!r}, precision='fp32'))"
    )
    marker = tmp_path / "builder"
    with subprocess.Popen([sys.executable, "-c", script]) as wanting:
        while not (marker.exists() and marker.read_text()):
            assert wanting.poll() is None
            time.sleep(0.02)
        builder = int(marker.read_text())
        wanting.kill()
    for _ in range(3000):
        if not is_running(builder):
            break
        time.sleep(0.02)
    else:
        os.kill(builder, signal.SIGKILL)
        pytest.fail("the builder was left running")
    assert not list(tmp_path.rglob("*.failed"))


def is_running(process):
    try:
        return "zombie" not in Path(f"/proc/{process}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize(
    ("name", "status", "expected"),
    [
        ("", 0, "result: ok"),
        ("wrong", 2, "tensorrt fp16 is refused"),
        ("no kernel", 2, "node /a/Conv in ~;"),
    ],
)
def test_the_report_judges_the_gpu(model, trouble, capsys, name, status, expected):
    trouble(name)
    assert main(["doctor", "--report", f"--model={model}", "--set=threads=1"]) == status
    report = capsys.readouterr().out
    assert "GPU: Stand-in (sm_87); driver: CUDA 12.6" in report
    assert "tensorrt 10.3.0" in report
    assert ("\ntensorrt fp16 " in report) == (status == 0)
    assert expected in report
    assert model not in report
