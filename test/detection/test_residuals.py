import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from picking_perception.detection.runtimes.onnx_runtime import CpuSession
from picking_perception.detection.runtimes.residuals import with_uneven_branches_in_fp32
from picking_perception.detection.runtimes.session import Job


def residual_block(gains, *, branch_zero=128):
    """Gives x + gains * x for each channel, with the branch rounded to a step of 100."""
    constants = {
        "one": np.float32(1),
        "none": np.uint8(0),
        "kernel": np.eye(3, dtype=np.int8)[..., None, None],
        "gains": np.float32(gains),
        "zeros": np.zeros(3, np.int8),
        "step": np.float32(100),
        "zero": np.uint8(branch_zero),
    }
    nodes = [
        helper.make_node("Transpose", ["image"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("DequantizeLinear", ["planes", "one", "none"], ["x"]),
        helper.make_node("DequantizeLinear", ["kernel", "gains", "zeros"], ["weights"], axis=0),
        helper.make_node("Conv", ["x", "weights"], ["branch"]),
        helper.make_node("QuantizeLinear", ["branch", "step", "zero"], ["bytes"]),
        helper.make_node("DequantizeLinear", ["bytes", "step", "zero"], ["rounded"]),
        helper.make_node("Add", ["rounded", "x"], ["sum"]),
    ]
    graph = helper.make_graph(
        nodes,
        "block",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, [1, 1, 1, 3])],
        [helper.make_tensor_value_info("sum", TensorProto.FLOAT, [1, 3, 1, 1])],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opset = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opset, ir_version=8).SerializeToString()


def test_onnx_runtime_keeps_the_small_channels_of_an_uneven_branch():
    session = CpuSession(Job(residual_block([1, 2, 50]), None, (1, 1), "int8", 1, print))
    session.input[:] = 10
    assert session.run()["sum"].ravel() == pytest.approx([20, 30, 510])


@pytest.mark.parametrize(("gains", "zero"), [([30, 40, 50], 128), ([1, 2, 50], 0)])
def test_an_even_branch_or_one_that_ends_in_a_relu_stays_in_int8(gains, zero):
    graph = residual_block(gains, branch_zero=zero)
    assert with_uneven_branches_in_fp32(graph) == graph
