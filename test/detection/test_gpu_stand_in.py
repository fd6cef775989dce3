"""What runs an engine, on the real cuda-bindings over stand-ins for the driver and TensorRT.

That shows that its calls are well formed and in order, and nothing about a GPU.
"""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

STAND_IN = Path(__file__).with_name("stand_in")


@pytest.mark.skipif(not find_spec("cuda"), reason="needs cuda-bindings")
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_tensorrt_runtime_over_a_strict_stand_in(tmp_path):
    driver = tmp_path / "libcuda.so.1"
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{driver.name}"]
    subprocess.run(["cc", *flags, STAND_IN / "driver.c", "-o", driver], check=True)
    environment = dict(os.environ)
    for name, folder in {"LD_LIBRARY_PATH": tmp_path, "PYTHONPATH": STAND_IN}.items():
        environment[name] = os.pathsep.join(filter(None, [str(folder), os.environ.get(name)]))
    # A process that has loaded the stand-in would take it for a GPU from then on.
    options = ["--quiet", "-p", "no:cacheprovider", "--basetemp", tmp_path / "scenarios"]
    command = [sys.executable, "-m", "pytest", *options, STAND_IN / "scenarios.py"]
    subprocess.run(command, env=environment, check=True)
