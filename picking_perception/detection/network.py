"""A model, loaded in one runtime at one input size."""

from collections.abc import Callable
from functools import partial

import numpy as np

from picking_perception.core.arrays import Image
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InferenceError, ModelError
from picking_perception.detection.decode import decode_defects_apart
from picking_perception.detection.model import Decoder, Model
from picking_perception.detection.reference import Reference
from picking_perception.detection.resize import Resize, Size
from picking_perception.detection.runtimes.cache import Prepared
from picking_perception.detection.runtimes.catalogue import Runtime
from picking_perception.detection.runtimes.session import Job


def prepared_graph(model: Model, size: Size, precision: str) -> bytes:
    """As stored, or as prepared before: importing onnx would add half a second to start-up."""
    path = model.int8_file if precision == "int8" else model.onnx_file
    if path is None:
        raise ModelError(f"{model.name} has no INT8 form: leave precision at auto")
    stored = path.read_bytes()
    if size == model.stored_size and precision != "fp16":
        return stored

    def prepare() -> bytes:
        from picking_perception.detection import graph

        prepared = graph.read_graph(path)
        graph.for_images(prepared, size)
        if precision == "fp16":
            graph.to_half(prepared)
        return bytes(prepared.SerializeToString())

    if model.is_foreign:  # Its weights may lie in other files, and onnx is imported anyway.
        return prepare()
    return Prepared.of(stored, size, precision).or_made_by(prepare)


class Network:
    def __init__(
        self,
        model: Model,
        size: Size,
        runtime: Runtime,
        precision: str,
        *,
        threads: int,
        on_progress: Callable[[str], None],
    ) -> None:
        self.size, self.runtime, self.precision = size, runtime, precision
        self._model, self._decode = model, model.decode
        if not model.is_foreign and model.crop.defective.any():
            self._decode = partial(decode_defects_apart, np.flatnonzero(model.crop.defective))
        job = Job(
            prepared_graph(model, size, precision) if runtime.reads_graph else b"",
            model.folder,
            size,
            precision,
            threads,
            on_progress,
        )
        try:
            self._session = runtime.open(job)
        except Exception as error:  # Each library has exception classes of its own.
            if runtime.reads_graph and not isinstance(error, InferenceError):
                from picking_perception.detection.graph import read_graph

                read_graph(model.onnx_file)  # Names the file, if that is what is damaged.
            raise InferenceError(str(error)) from error

    def infer(self, image: Image, min_score: float) -> tuple[Detections, Resize]:
        """Boxes in the network's pixels, and the resize that leads back to the image's."""
        return self._infer(image, min_score, self._decode)

    def _infer(self, image: Image, min_score: float, decode: Decoder) -> tuple[Detections, Resize]:
        resize = Resize.between((image.shape[1], image.shape[0]), self.size)
        resize.paint(image, self._session.input[0], smooth=not self._model.is_foreign)
        try:
            return decode(self._session.run(), resize, min_score), resize
        except Exception as error:
            raise InferenceError(
                f"{self.runtime.name} failed on {self._model.name}: {error}"
            ) from error

    def make_reference(self, image: Image) -> Reference:
        return Reference.of(image, self.size, self._infer(image, 1e-4, self._model.decode)[0])

    def verify(self, reference: Reference) -> None:
        # Decoded plainly, so that the result holds whatever the card says that classes mean.
        found, _ = self._infer(reference.image, reference.min_score, self._model.decode)
        reference.check(found, self.precision)

    def close(self) -> None:
        self._session.close()
