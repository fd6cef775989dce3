"""Imports point one way, and each heavy or optional library stays in its own place."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import picking_perception

PACKAGE = Path(picking_perception.__file__).parent
RUNTIMES = "detection/runtimes/"
HOMES = {
    ("rclpy", "rcl_interfaces", "builtin_interfaces", "launch", "launch_ros", "*_msgs", "*_srvs"): (
        "ros/",
        "simulation/rig/",
    ),
    ("transformers",): ("training/",),
    ("torch", "torchvision", "timm"): ("training/",),
    ("onnxruntime",): (f"{RUNTIMES}onnx", "training/"),
    ("openvino",): (f"{RUNTIMES}open_vino",),
    ("tensorrt*",): (f"{RUNTIMES}tensor_rt",),
    ("cuda",): (RUNTIMES,),
    ("pyrealsense2",): ("sources/",),
}


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """Pairs of a file of the package and a dotted name that it imports."""
    return [
        (file.relative_to(PACKAGE).as_posix(), name)
        for file in PACKAGE.rglob("*.py")
        for name in imports_of(file)
    ]


@pytest.mark.parametrize(("libraries", "homes"), HOMES.items(), ids=[key[0] for key in HOMES])
def test_a_library_is_imported_only_at_home(imports, libraries, homes):
    strays = [
        (file, name)
        for file, name in imports
        if any(Path(name.split(".")[0]).match(library) for library in libraries)
        and not file.startswith(homes)
    ]
    assert not strays


def test_rclpys_private_api_is_used_in_one_file(imports):
    assert {file for file, name in imports if name.startswith("rclpy.impl")} == {
        "ros/inputs/rcl.py"
    }


def import_order(imports, within):
    """The modules and folders directly in `within`, each after all those that it imports."""
    graph, depth = {}, len(within)
    for file, name in imports:
        user, (root, *used) = file.removesuffix(".py").split("/"), name.split(".")
        is_inside = root == PACKAGE.name and user[:depth] == used[:depth] == list(within)
        if is_inside and user[depth] not in ("__init__", used[depth]):
            graph.setdefault(user[depth], set()).add(used[depth])
    return list(TopologicalSorter(graph).static_order())


def test_imports_point_one_way_at_every_level(imports):
    for marker in PACKAGE.rglob("__init__.py"):
        import_order(imports, marker.parent.relative_to(PACKAGE).parts)
    order = import_order(imports, ())
    assert order[0] == "core"
    assert order.index("picking") < order.index("pipeline") < order.index("ros")
    users = {file for file, name in imports if name.endswith(".FramePerceiver")}
    assert users >= {"api/perceiver.py", "replay/run.py", "ros/perception.py"}


def test_a_cycle_through_a_top_level_module_is_found(imports):
    back = ("sources/photos.py", "picking_perception.settings.Settings")
    with pytest.raises(CycleError):
        import_order([*imports, back], ())


def test_no_module_of_replay_detect_or_the_api_loads_ros_or_torch():
    """The commands import lazily, so every module that they can reach is imported here."""
    folders = [
        "api",
        "calibration",
        "core",
        "detection",
        "picking",
        "replay",
        "reporting",
        "sources",
    ]
    files = [
        file.relative_to(PACKAGE.parent) for f in folders for file in (PACKAGE / f).rglob("*.py")
    ]
    # A runtime is imported only once its library is known to be there.
    modules = [".".join(f.with_suffix("").parts) for f in files if "runtimes" not in f.parts]
    assert len(modules) > 100
    code = f"import sys, {', '.join(modules)}; print(*{{'rclpy', 'torch'}} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout.strip()) == (0, ""), result.stderr
