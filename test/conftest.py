from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which are kept beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared/data")
    return folder


@pytest.fixture
def scripted_model(tmp_path):
    """Makes a model folder that finds the given rows of box, score and class name in any image
    that is not black. Its input is 320 x 320, and its threshold 0.3."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    from picking_perception.detection.card import ModelCard, write_card
    from picking_perception.detection.decode import decode_candidates
    from picking_perception.detection.meanings import crop_named
    from picking_perception.detection.reference import IMAGE_FILE, Reference, write_references
    from picking_perception.detection.resize import Resize
    from picking_perception.sources.images import write_image

    def make(names, rows):
        folder, size = tmp_path / "scripted", (320, 320)
        outputs = {
            "boxes": np.float32([[row[:4] for row in rows]]),
            "scores": np.float32([[row[4] for row in rows]]),
            "classes": np.int32([[names.index(row[5]) for row in rows]]),
        }
        values = [numpy_helper.from_array(v, f"given_{name}") for name, v in outputs.items()]
        nodes = [
            helper.make_node("Cast", ["image"], ["pixels"], to=TensorProto.FLOAT),
            helper.make_node("ReduceMax", ["pixels"], ["peak"], keepdims=0),
            helper.make_node("Sign", ["peak"], ["lit"]),
            helper.make_node("Mul", ["given_scores", "lit"], ["scores"]),
            *(helper.make_node("Identity", [f"given_{n}"], [n]) for n in ("boxes", "classes")),
        ]
        start = helper.make_tensor_value_info("image", TensorProto.UINT8, [1, *size, 3])
        ends = [
            helper.make_tensor_value_info(name, value.data_type, value.dims)
            for name, value in zip(outputs, values, strict=True)
        ]
        graph = helper.make_graph(nodes, "main", [start], ends, values)
        crop, image = crop_named(names), np.full((*size, 3), 200, np.uint8)
        write_card(ModelCard(name="own", crop=crop, threshold=0.3, input_sizes=(size,)), folder)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.save(model, folder / "model.onnx")
        write_image(folder / IMAGE_FILE, image)
        found = decode_candidates(outputs, Resize.between(size, size), 1e-4)
        write_references(folder, [Reference.of(image, size, found)])
        return str(folder)

    return make
