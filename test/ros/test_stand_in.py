import json
import sys
from pathlib import Path

import pytest

UPSTREAM_HASHES = {
    "tf2_msgs/msg/TFMessage": "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087",
    "vision_msgs/msg/Detection2DArray": (
        "214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    ),
    "vision_msgs/msg/Detection3DArray": (
        "793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"
    ),
}


@pytest.mark.parametrize(("name", "digest"), UPSTREAM_HASHES.items(), ids=UPSTREAM_HASHES)
def test_generated_messages_are_the_standard_ones(name, digest):
    if not Path(sys.prefix, "share", "rclpy").exists():
        pytest.skip("the stand-in is not in use")
    description = json.loads(Path(sys.prefix, "share", f"{name}.json").read_text())
    hashes = {entry["type_name"]: entry["hash_string"] for entry in description["type_hashes"]}
    assert hashes[name] == f"RIHS01_{digest}"
