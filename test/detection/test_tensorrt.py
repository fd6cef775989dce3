"""What of the GPU path runs with no GPU: the model contract, the builder and the cache."""

import shutil

import onnx
import pytest

from picking_perception.core.errors import InferenceError
from picking_perception.detection.detector import Detector
from picking_perception.detection.graph import shape_of
from picking_perception.detection.loading import load_model
from picking_perception.detection.model import INT8_FILE, shipped_models
from picking_perception.detection.network import prepared_graph
from picking_perception.detection.runtimes import catalogue, tensor_rt
from picking_perception.detection.runtimes.engine_cache import CachedEngine
from picking_perception.detection.runtimes.symmetric import with_symmetric_int8
from picking_perception.detection.settings import DetectionSettings

WITH_INT8 = [name for name in shipped_models() if load_model(name).int8_file]


@pytest.fixture
def builder():
    pytest.importorskip("tensorrt_rtx_libs", reason="needs TensorRT-RTX, which is for x86_64")
    return tensor_rt.build_engine


def test_the_shipped_model_keeps_the_contract():
    model = onnx.load(load_model("apple").onnx_file)
    onnx.checker.check_model(model, full_check=True)
    (image,) = model.graph.input
    assert image.type.tensor_type.elem_type == onnx.TensorProto.UINT8
    assert all(all(shape_of(value)) for value in (image, *model.graph.output))
    assert model.opset_import[0].version <= 17
    assert not {n.op_type for n in model.graph.node} & {
        "If",
        "Loop",
        "NonZero",
        "NonMaxSuppression",
    }


def test_engines_build_from_the_shipped_model_and_fp16_halves_the_weights(builder):
    model = load_model("apple")
    full, half = (builder(prepared_graph(model, (640, 352), p), p) for p in ("fp32", "fp16"))
    assert model.onnx_file.stat().st_size * 0.9 < len(half) < len(full)


@pytest.mark.parametrize("name", WITH_INT8)
def test_int8_for_tensorrt_is_symmetric_and_reproduces_the_reference(name, tmp_path):
    folder = shutil.copytree(shipped_models()[name], tmp_path / name)
    (folder / INT8_FILE).write_bytes(with_symmetric_int8((folder / INT8_FILE).read_bytes()))

    model = onnx.load(folder / INT8_FILE)
    onnx.checker.check_model(model, full_check=True)
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    rounding = [node for node in model.graph.node if node.op_type == "DequantizeLinear"]
    assert rounding
    for node in rounding:
        assert node.input[0] not in weights
        assert weights[node.input[2]].dtype == "int8"
        assert not weights[node.input[2]].any()
    settings = DetectionSettings(model=str(folder), runtime="cpu", precision="int8", threads=1)
    assert Detector(settings).precision == "int8"


def test_an_int8_engine_builds_once_the_graph_is_symmetric(builder):
    stored = prepared_graph(load_model("apple"), (640, 352), "int8")
    assert builder(stored, "int8")
    with pytest.raises(InferenceError, match="cannot read the model"):
        builder(stored, "fp32")  # which hands it over as it is


@pytest.mark.usefixtures("builder")
def test_tensorrt_8_is_told_to_decode_boxes_in_fp32_and_no_convolution():
    trt, graph = tensor_rt.library(), prepared_graph(load_model("apple"), (640, 352), "fp16")
    maker = trt.Builder(tensor_rt._logger())
    network = maker.create_network(0)
    parser = trt.OnnxParser(network, tensor_rt._logger())
    assert parser.parse(graph)
    layers = tensor_rt.full_precision_layers(network, graph)
    assert {"boxes", "scores"} <= {layer.get_output(0).name for layer in layers}
    assert trt.LayerType.CONVOLUTION not in {layer.type for layer in layers}


@pytest.mark.parametrize(
    ("gpu", "runtime", "expected"),
    [
        ((6, 1), "tensorrt", ("int8", "fp32")),
        ((6, 1), "cuda", ("fp32",)),
        ((5, 2), "tensorrt", ("fp32",)),
        ((8, 7), "tensorrt", ("fp16", "fp32")),
    ],
)
def test_precisions_suit_the_gpu(monkeypatch, gpu, runtime, expected):
    monkeypatch.setattr(catalogue, "compute_capability", lambda: gpu)
    (chosen,) = (each for each in catalogue.RUNTIMES if each.name == runtime)
    assert chosen.precisions(has_int8=True) == expected
    assert "int8" not in chosen.precisions(has_int8=False)


def test_a_graph_that_tensorrt_cannot_read_gives_the_cause(builder):
    model = onnx.load_from_string(prepared_graph(load_model("apple"), (640, 352), "fp32"))
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Unheard"
    with pytest.raises(InferenceError, match="cannot read the model"):
        builder(model.SerializeToString(), "fp32")


def test_a_cached_engine_is_used_only_if_it_is_whole_and_current(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    key = {"graph": b"model", "gpu": "Orin", "tensorrt": "10.3", "precision": "fp16"}
    cached = CachedEngine.of(**key)
    assert cached.read() is None
    cached.write(b"engine")
    assert CachedEngine.of(**key).read() == b"engine"
    for name, value in key.items():
        assert CachedEngine.of(**key | {name: value * 2}).read() is None
    cached.path.write_bytes(cached.path.read_bytes()[:-1])
    assert cached.read() is None
