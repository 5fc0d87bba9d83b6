"""A model on ONNX Runtime, on the device that was asked for."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx.utils
import onnxruntime

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.model_file import OUTPUTS, PRODUCTS, fp16_twin, read_model
from radflow_ros.resources import MODELS
from radflow_ros.settings import Settings

log = logging.getLogger(__name__)

PROVIDERS = {
    "cpu": ["CPUExecutionProvider"],
    "cuda": ["CUDAExecutionProvider"],
    "tensorrt": ["TensorrtExecutionProvider", "CUDAExecutionProvider"],
}


class Fields(NamedTuple):
    """A round's outputs, each (channels, rows, columns). `model_file.py` gives their meaning."""

    motion: Floats
    flow: Floats
    sigma: Floats
    confidence: Floats


class Model:
    def __init__(self, path: Path, device: str) -> None:
        graph, info = read_model(path)
        self.device, self.precision, self.grid = device, info.precision, info.grid
        unusable = f"device {device} is not usable here"
        way_out = "replace onnxruntime with an onnxruntime-gpu that matches your CUDA, or use device cpu"
        if PROVIDERS[device][0] not in onnxruntime.get_available_providers():
            raise RadflowError(f"{unusable}: {way_out}")
        # On a CPU, our kernels measure several times faster than the graph does.
        self.takes_products = device == "cpu" and any(value.name == PRODUCTS for value in graph.graph.value_info)
        if self.takes_products:
            graph = onnx.utils.Extractor(graph).extract_model([PRODUCTS, "prior"], list(OUTPUTS))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The graph is too small to gain from a pool, and a robot has other work.
        options.log_severity_level = 4  # Failures come as exceptions too.
        try:
            self._session = onnxruntime.InferenceSession(
                graph.SerializeToString(), options, providers=PROVIDERS[device], enable_fallback=False
            )
            self._inputs = {entry.name: entry.shape[1:] for entry in self._session.get_inputs()}
            trial = self.run(**{name: np.ones(shape, np.float32) for name, shape in self._inputs.items()})
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            cause = " ".join(str(error).split())[:300]
            advice = "export it again" if device == "cpu" else way_out
            raise RadflowError(f"{path} does not run on {device} ({cause}): {advice}") from error
        if self._session.get_providers()[0] != PROVIDERS[device][0]:  # It can be listed, and yet not load.
            raise RadflowError(f"{unusable}: {way_out}")
        self.field_shape: tuple[int, ...] = trial.motion.shape[1:]
        self.takes_prior = "prior" in self._inputs

    def run(self, **inputs: Floats) -> Fields:
        """One round. Inputs that the graph does not take are ignored."""
        outputs = self._session.run(OUTPUTS, {name: inputs[name][None] for name in self._inputs})
        return Fields(*(output[0] for output in outputs))


def load_model(settings: Settings) -> Model:
    path = Path(settings.model).expanduser() if settings.model else MODELS / "model.onnx"
    for_gpu = fp16_twin(path) if path.is_file() and fp16_twin(path).is_file() else path
    model = None
    if settings.device in ("cuda", "tensorrt"):
        model = Model(for_gpu, settings.device)
    elif settings.device == "auto" and PROVIDERS["cuda"][0] in onnxruntime.get_available_providers():
        try:
            model = Model(for_gpu, "cuda")
        except RadflowError as error:
            log.warning("%s", error)
    model = model or Model(path, "cpu")
    log.info("running on %s in %s", model.device, model.precision)
    return model
