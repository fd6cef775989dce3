"""Generates, into the running virtual environment, the message packages that the stand-in lacks.

The field lists are those of the standard packages, so the types match on the wire.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

HEADER = "std_msgs/Header header"
RESULTS = "ObjectHypothesisWithPose[] results"
PACKAGES = {
    "tf2_msgs": {"TFMessage": ["geometry_msgs/TransformStamped[] transforms"]},
    "vision_msgs": {
        "Point2D": ["float64 x", "float64 y"],
        "Pose2D": ["Point2D position", "float64 theta"],
        "BoundingBox2D": ["Pose2D center", "float64 size_x", "float64 size_y"],
        "BoundingBox3D": ["geometry_msgs/Pose center", "geometry_msgs/Vector3 size"],
        "ObjectHypothesis": ["string class_id", "float64 score"],
        "ObjectHypothesisWithPose": [
            "ObjectHypothesis hypothesis",
            "geometry_msgs/PoseWithCovariance pose",
        ],
        "Detection2D": [HEADER, RESULTS, "BoundingBox2D bbox", "string id"],
        "Detection3D": [HEADER, RESULTS, "BoundingBox3D bbox", "string id"],
        "Detection2DArray": [HEADER, "Detection2D[] detections"],
        "Detection3DArray": [HEADER, "Detection3D[] detections"],
    },
}
PACKAGE_XML = """<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>The part of {name} that picking_perception uses.</description>
  <maintainer email="maintainers@example.org">The picking_perception maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.16)
project({name})
foreach(needed ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${{needed}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""


def mend_include_paths() -> None:
    """The wheels' CMake files name folders of the machine on which they were built."""
    for file in Path(sys.prefix, "share").rglob("*.cmake"):
        text = file.read_text()
        mended = re.sub(r"/opt/python/[\w./-]+/numpy/\w+/include", np.get_include(), text)
        mended = re.sub(r"/opt/python/[\w-]+/include/[\w.]+", sysconfig.get_path("include"), mended)
        if mended != text:
            file.write_text(mended)


def generate(name: str, messages: dict[str, list[str]], source: Path) -> None:
    (source / "msg").mkdir()
    for message, fields in messages.items():
        (source / "msg" / f"{message}.msg").write_text("\n".join(fields) + "\n")
    files = " ".join(f"msg/{message}.msg" for message in messages)
    (source / "package.xml").write_text(PACKAGE_XML.format(name=name))
    (source / "CMakeLists.txt").write_text(CMAKE_LISTS.format(name=name, files=files))
    options = [
        "-DBUILD_TESTING=OFF",
        "-DCMAKE_C_FLAGS=-O1",
        f"-DCMAKE_INSTALL_PREFIX={sys.prefix}",
        f"-DPython3_EXECUTABLE={sys.executable}",
    ]
    cmake(source, "-S", ".", "-B", "build", *options)
    cmake(source, "--build", "build", "--target", "install", "--parallel", "2")


def cmake(folder: Path, *arguments: str) -> None:
    """Runs CMake, and shows its output only if it fails."""
    result = subprocess.run(
        [Path(sys.prefix, "bin", "cmake"), *arguments],
        cwd=folder,
        env=os.environ | {"AMENT_PREFIX_PATH": sys.prefix, "CMAKE_PREFIX_PATH": sys.prefix},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        sys.exit(f"{result.stdout}\nThis needs a C++ compiler and Python's headers (python3-dev).")


if __name__ == "__main__":
    mend_include_paths()
    for package, definitions in PACKAGES.items():
        print(f"Generating {package}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            generate(package, definitions, Path(scratch))
