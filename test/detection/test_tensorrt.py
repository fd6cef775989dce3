"""What of the GPU path runs with no GPU: the model contract, the builder and the cache."""

import hashlib
import shutil

import onnx
import pytest

from picking_perception.core.errors import InferenceError
from picking_perception.detection.detector import Detector
from picking_perception.detection.graph import shape_of
from picking_perception.detection.loading import load_model
from picking_perception.detection.model import INT8_FILE, shipped_models
from picking_perception.detection.network import prepared_graph
from picking_perception.detection.runtimes import catalogue, engine_builder, tensor_rt
from picking_perception.detection.runtimes.engine_cache import CachedEngine
from picking_perception.detection.runtimes.symmetric import with_symmetric_int8
from picking_perception.detection.settings import DetectionSettings

WITH_INT8 = [name for name in shipped_models() if load_model(name).int8_file]


@pytest.fixture
def builder():
    pytest.importorskip("tensorrt_rtx_libs", reason="needs TensorRT-RTX, which is for x86_64")
    return engine_builder.build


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


@pytest.mark.parametrize("name", WITH_INT8)
def test_no_quantized_convolution_ends_in_a_float(name):
    """TensorRT 8.6 may have no kernel for one. It fuses a sum and a ReLU that follow."""
    graph = onnx.load_from_string(
        with_symmetric_int8(load_model(name).int8_file.read_bytes())
    ).graph
    quantized = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}

    def ends_in_int8(node):
        (user,) = (each for each in graph.node if node.output[0] in each.input)
        is_sum = user.op_type == "Add" and node.op_type == "Conv" and quantized & set(user.input)
        if is_sum or user.op_type == "Relu":
            return ends_in_int8(user)
        return user.op_type == "QuantizeLinear"

    layers = [node for node in graph.node if node.op_type == "Conv" and node.input[1] in quantized]
    assert layers
    assert not [layer.name for layer in layers if not ends_in_int8(layer)]


@pytest.mark.parametrize(
    ("name", "precision"),
    [*((name, "fp16") for name in shipped_models()), *((name, "int8") for name in WITH_INT8)],
)
def test_every_shipped_network_builds(builder, name, precision):
    model = load_model(name)
    assert builder(prepared_graph(model, model.input_sizes[-1], precision), precision)


def test_tensorrt_refuses_int8_as_it_is_stored(builder):
    stored = prepared_graph(load_model("apple"), (640, 352), "int8")
    with pytest.raises(InferenceError, match="cannot read the model"):
        builder(stored, "fp32")  # which hands it over as it is


@pytest.mark.usefixtures("builder")
def test_tensorrt_8_is_told_to_decode_boxes_in_fp32_and_no_convolution():
    trt, graph = tensor_rt.library(), prepared_graph(load_model("apple"), (640, 352), "fp16")
    maker = trt.Builder(tensor_rt.logger())
    network = maker.create_network(0)
    parser = trt.OnnxParser(network, tensor_rt.logger())
    assert parser.parse(graph)
    layers = engine_builder.full_precision_layers(network, graph)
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


@pytest.mark.usefixtures("builder")
def test_a_graph_that_tensorrt_cannot_read_gives_the_cause():
    model = onnx.load_from_string(prepared_graph(load_model("apple"), (640, 352), "fp32"))
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Unheard"
    with pytest.raises(InferenceError, match="cannot read the model"):
        tensor_rt.build_engine(model.SerializeToString(), "fp32")


def test_a_cached_engine_is_used_only_if_it_is_whole_and_current(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    key = {"graph": b"model", "gpu": "Orin", "tensorrt": "10.3", "precision": "fp16"}
    cached = CachedEngine.of(**key)
    assert cached.read() is None
    cached.write(b"engine")
    assert CachedEngine.of(**key).read() == b"engine"
    for name, value in key.items():
        assert CachedEngine.of(**key | {name: value * 2}).read() is None
    # The name and the layout that 0.1.0 gave it, so that its engines still serve.
    name = hashlib.sha256(b"model\x00Orin\x0010.3").hexdigest()[:32]
    stored = tmp_path / "picking_perception" / "engines" / f"{name}-fp16.engine"
    assert stored.read_bytes() == hashlib.sha256(b"engine").digest() + b"engine"
    cached.path.write_bytes(cached.path.read_bytes()[:-1])
    assert cached.read() is None
