"""OpenVINO, on the CPU."""

import io
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from picking_perception.core.arrays import Array
from picking_perception.detection.decode import PROTOTYPES
from picking_perception.detection.runtimes.cache import Prepared
from picking_perception.detection.runtimes.processor import processor_facts
from picking_perception.detection.runtimes.session import Job, Session

# Importing OpenVINO also imports its model converter, which reports usage to Intel. We need none.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

# One for the life of the process. Each swaps in a signal stack of its own and swaps the old one
# back as it ends, so two that end out of order make the next Ctrl-C a segmentation fault.
_CORE = openvino.Core()
_BY_PIXEL, _BY_CHANNEL = [0, 2, 3, 1], [0, 3, 1, 2]


def _with_prototypes_by_pixel(graph: bytes) -> Any:
    """As its convolutions leave them. To put channels first would take 4% of the network's time."""
    model = _CORE.read_model(graph)
    steps = openvino.preprocess.PrePostProcessor(model)
    for place, output in enumerate(model.outputs):
        if PROTOTYPES in output.names:
            steps.output(place).postprocess().convert_layout(_BY_PIXEL)
    return steps.build()


def _compiled(graph: bytes, options: Mapping[str, object]) -> Any:
    """Compiling is most of a start. OpenVINO's own cache neither checks its files nor prunes."""
    cached = Prepared.of(graph, _BY_PIXEL, openvino.get_version(), options, processor_facts())
    if stored := cached.read():
        with suppress(RuntimeError):  # Then it is compiled anew.
            return _CORE.import_model(stored, "CPU", options)
    compiled = _CORE.compile_model(_with_prototypes_by_pixel(graph), "CPU", options)
    with suppress(RuntimeError):  # Not every network can be exported.
        compiled.export_model(exported := io.BytesIO())
        cached.write(exported.getvalue())
    return compiled


class OpenVinoSession(Session):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": job.threads,
            # Its default is bfloat16 or float16 where the CPU has them, too coarse for boxes.
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        compiled = _compiled(job.graph, options)
        self._request = compiled.create_infer_request()
        self._request.set_input_tensor(openvino.Tensor(self.input, shared_memory=True))
        # Simplifying the graph can leave an output with several names.
        self._places = {
            name: n for n, output in enumerate(compiled.outputs) for name in output.names
        }

    def run(self) -> Mapping[str, Array]:
        results = self._request.infer(share_outputs=True).to_tuple()
        outputs = {name: results[place] for name, place in self._places.items()}
        if PROTOTYPES in outputs:
            outputs[PROTOTYPES] = outputs[PROTOTYPES].transpose(_BY_CHANNEL)
        return outputs
