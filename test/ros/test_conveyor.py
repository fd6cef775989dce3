"""The real node, with the shipped conveyor settings, grades as `grade` does."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from vision_msgs.msg import Detection2DArray

from picking_perception.simulation.rig.frame_publisher import frame_messages

CONVEYOR = Path(__file__).parents[2] / "config" / "conveyor.yaml"


def test_each_item_on_the_belt_is_one_detection_of_its_worst_class(
    open_bench, scripted_model, shots
):
    seen = [
        (10, 10, 90, 90, 0.9, "sound"),
        (110, 10, 190, 90, 0.6, "sound"),
        (112, 10, 190, 92, 0.55, "rot"),
        (210, 10, 290, 90, 0.9, "sound"),
        (240, 40, 255, 55, 0.5, "mould"),
    ]
    model = scripted_model(["sound", "rot", "mould"], seen)
    bench = open_bench(f"model={model}", "runtime=cpu", ros=["--params-file", CONVEYOR])
    heard = bench.listen("~/detections", Detection2DArray)

    def send(brightness):
        frame = replace(shots[0], color=np.full((320, 320, 3), brightness, np.uint8))
        return bench.camera.send({"color": frame_messages(frame)["color"]}, None)

    bench.repeat(lambda: send(200), lambda: heard, "detections")
    grades = {
        d.bbox.center.position.x: d.results[0].hypothesis.class_id for d in heard[0].detections
    }
    assert grades == {50: "sound", 150: "rot", 250: "mould"}
    bench.repeat(lambda: send(0), lambda: not heard[-1].detections, "an empty belt")
