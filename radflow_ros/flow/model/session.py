"""An ONNX Runtime session whose inputs and outputs stay in place on its device, as CUDA graphs require."""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from platformdirs import user_cache_path

from radflow_ros.flow.grid import Floats

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}


def is_installed(device: str) -> bool:
    return PROVIDERS[device] in onnxruntime.get_available_providers()


class Session:
    def __init__(self, graph: bytes, device: str, precision: str = "FP32", cuda_graph: bool = False) -> None:
        """`graph` has fixed shapes, and a batch of one. Its failures are ONNX Runtime's own, or RuntimeError."""
        # ONNX Runtime wants a CUDA graph run from one thread, whichever threads check it and use it.
        self._thread = ThreadPoolExecutor(1, "cuda_graph") if cuda_graph else None
        if device != "cpu" and hasattr(onnxruntime, "preload_dlls"):  # since 1.21; Jetsons have older builds
            with redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()  # CUDA and cuDNN that came by pip are not on the loader's path.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The graph is too small to gain from a pool, and a robot has other work.
        options.log_severity_level = 4  # Failures come as exceptions too.
        providers = _providers(graph, device, precision, cuda_graph)
        self._session = onnxruntime.InferenceSession(graph, options, providers=providers, enable_fallback=False)
        if self._session.get_providers()[0] != PROVIDERS[device]:  # A provider can be installed and still fail to load.
            raise RuntimeError(f"{PROVIDERS[device]} did not load")
        ends = self._session.get_inputs(), self._session.get_outputs()
        on_device = partial(onnxruntime.OrtValue.ortvalue_from_numpy, device_type="cpu" if device == "cpu" else "cuda")
        self._inputs, self._outputs = (
            {entry.name: on_device(np.zeros(entry.shape, np.float32)) for entry in entries} for entries in ends
        )
        self._binding = self._session.io_binding()
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        for name, value in self._outputs.items():
            self._binding.bind_ortvalue_output(name, value)
        self._in_use = threading.Lock()
        ones = {name: np.ones(value.shape()[1:], np.float32) for name, value in self._inputs.items()}
        self.run(ones)  # Some failures show only on the first run.

    def run(self, inputs: Mapping[str, Floats]) -> dict[str, Floats]:
        """Arrays come and go without the batch's axis. Inputs that the graph does not take are ignored."""
        return self._thread.submit(self._run, inputs).result() if self._thread else self._run(inputs)

    def _run(self, inputs: Mapping[str, Floats]) -> dict[str, Floats]:
        with self._in_use:
            for name, value in self._inputs.items():
                value.update_inplace(np.ascontiguousarray(inputs[name][None], np.float32))
            self._binding.synchronize_inputs()
            self._session.run_with_iobinding(self._binding)
            self._binding.synchronize_outputs()
            return {name: value.numpy()[0].copy() for name, value in self._outputs.items()}


def _providers(graph: bytes, device: str, precision: str, cuda_graph: bool) -> list[tuple[str, dict[str, Any]]]:
    if device == "cpu":
        return [(PROVIDERS["cpu"], {})]
    if device == "cuda":
        return [(PROVIDERS["cuda"], {"enable_cuda_graph": int(cuda_graph)})]
    # ONNX Runtime would take a cached engine for the same graph with other weights, so each model has its own folder.
    engines = user_cache_path("radflow_ros") / f"{onnxruntime.__version__}-{hashlib.sha256(graph).hexdigest()[:16]}"
    engines.mkdir(parents=True, exist_ok=True)
    options = {
        "trt_fp16_enable": precision == "FP16",
        "trt_cuda_graph_enable": cuda_graph,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(engines),
    }
    return [(PROVIDERS["tensorrt"], options), (PROVIDERS["cuda"], {})]
