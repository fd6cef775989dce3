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


def test_a_cycle_through_a_top_level_module_is_found(imports):
    back = ("sources/photos.py", "picking_perception.settings.Settings")
    with pytest.raises(CycleError):
        import_order([*imports, back], ())


def test_replay_and_detect_load_neither_ros_nor_torch():
    code = (
        "import sys, picking_perception.cli.replay, picking_perception.cli.detect;"
        "print(*{'rclpy', 'torch'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout.strip()) == (0, ""), result.stderr
