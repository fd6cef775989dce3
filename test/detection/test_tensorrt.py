"""What of the GPU path runs with no GPU: the model contract, the builder and the cache."""

import onnx
import pytest

from picking_perception.detection.graph import shape_of
from picking_perception.detection.model import load_model
from picking_perception.detection.network import prepared_graph
from picking_perception.detection.runtimes import tensor_rt
from picking_perception.detection.runtimes.engine_cache import CachedEngine
from picking_perception.errors import InferenceError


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
