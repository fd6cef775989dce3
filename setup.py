from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

MANIFEST = ElementTree.parse("package.xml").getroot()
NAME = MANIFEST.findtext("name")


def shared_files(*folders):
    """Every file below the folders, at the same place under share/."""
    files = sorted(path for folder in folders for path in Path(folder).rglob("*"))
    return [
        (f"share/{NAME}/{path.parent}", [str(path)])
        for path in files
        if path.is_file() and path.suffix != ".pyc"
    ]


setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=" AND ".join(each.text for each in MANIFEST.findall("license")),
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "*/*.html", "*/*.css", "*/*.js", "*/*.j2"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"lib/{NAME}", ["scripts/node"]),
        *shared_files("config", "launch", "models"),
    ],
    entry_points={"console_scripts": [f"picking-perception = {NAME}.cli.main:main"]},
    install_requires=[
        "backports.zstd; python_version < '3.14'",
        "jinja2>=3",
        "lz4",
        "numpy>=1.21",
        "onnx>=1.14",
        "opencv-python-headless>=4.5",
        "orjson>=3.6",
        "pillow>=9",
        "pycocotools>=2.0.9",
        "PyYAML>=5.4",
        "rosbags>=0.11",
        "tqdm",
    ],
    extras_require={
        "cpu": [
            "onnxruntime>=1.17",
            "openvino>=2024",
        ],
        "gpu": [
            "cuda-bindings",
            # PyPI has no onnxruntime-gpu for JetPack 6; there TensorRT runs the model.
            "onnxruntime-gpu[cuda,cudnn]>=1.21; platform_machine == 'x86_64'",
            "onnxruntime>=1.17; platform_machine != 'x86_64'",
        ],
        "realsense": ["pyrealsense2"],
        "train": [
            "matplotlib>=3.9",  # Ubuntu's own was built for NumPy 1.
            "onnxruntime>=1.17",
            "safetensors",
            "timm",
            "torch>=2.13",
            "torchvision",
            "transformers>=5",
        ],
    },
)
