"""A model, ready to run on the device that was asked for."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx.utils

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.flow.cells import resized
from radflow_ros.flow.cpu.round import Round
from radflow_ros.flow.grid import Floats, Grid, extent
from radflow_ros.flow.model_file import MEASURED, OUTPUTS, STACKS, ModelInfo, fp16_twin, read_model
from radflow_ros.flow.session import Session, is_installed
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.resources import MODELS
from radflow_ros.settings import Settings

log = logging.getLogger(__name__)

TOLERANCE = 0.02  # A device's mean departure from the CPU's result, over that result's mean size.


@dataclass(frozen=True)
class Fields:
    """A round's outputs, each (channels, rows, columns). `model_file.py` gives their meaning."""

    motion: Floats
    flow: Floats
    sigma: Floats
    confidence: Floats

    def __iter__(self) -> Iterator[Floats]:
        return iter((self.motion, self.flow, self.sigma, self.confidence))

    @cached_property
    def coarse_flow(self) -> Floats:
        return resized(self.flow, self.motion.shape[1:])

    @cached_property
    def coarse_sigma(self) -> Floats:
        return resized(self.sigma, self.motion.shape[1:])

    @cached_property
    def bend(self) -> Floats:
        return self.coarse_flow - self.motion


class Model:
    def __init__(self, path: Path, device: str, whole: bool = False, cuda_graph: bool = False) -> None:
        """Unless `whole`, our kernels stand in for the parts that they can. On a CPU they are several times faster."""
        graph, info = read_model(path)
        self.device, self.precision, self.grid = device, info.precision, info.grid
        try:
            self._session = _runner(graph, info, device, whole, cuda_graph)
            self.field_shape = self._session.field_shape
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise RadflowError(f"{path} does not run on {device}: {' '.join(str(error).split())[:300]}") from error
        self.measures = self._session.input_shapes.get(MEASURED, (0,))[0]  # how many of the kernels' it takes
        self.takes_prior = "prior" in self._session.input_shapes

    def run(self, **inputs: Floats) -> Fields:
        """One round."""
        return Fields(**self._session.run(inputs))


def _runner(graph: onnx.ModelProto, info: ModelInfo, device: str, whole: bool, cuda_graph: bool) -> Round | Session:
    named = set() if whole else {value.name for value in graph.graph.value_info}
    if STACKS[0][0] in named and isinstance(info.grid, Grid):
        return Round(onnx.utils.Extractor(graph), info.grid, info.solver)
    if MEASURED in named:
        graph = onnx.utils.Extractor(graph).extract_model([MEASURED, "prior"], list(OUTPUTS))
    return Session(graph.SerializeToString(), device, info.precision, cuda_graph)


def load_model(settings: Settings) -> Model:
    path = Path(settings.model).expanduser() if settings.model else MODELS / "model.onnx"
    model = None
    if settings.device in ("cuda", "tensorrt"):
        model = _on_gpu(path, settings.device)
    elif settings.device == "auto" and is_installed("cuda"):
        try:
            model = _on_gpu(path, "cuda")
        except RadflowError as error:
            log.warning("%s", error)
    model = model or Model(path, "cpu")
    log.info("running on %s in %s", model.device, model.precision)
    return model


def _on_gpu(path: Path, device: str) -> Model:
    way_out = "replace onnxruntime with an onnxruntime-gpu that matches your CUDA, or use device cpu"
    if not is_installed(device):
        raise RadflowError(f"device {device} is not installed: {way_out}")
    try:
        return fastest_faithful(path, device)
    except RadflowError as error:
        raise RadflowError(f"device {device} is not usable ({error}): {way_out}") from error


def fastest_faithful(path: Path, device: str) -> Model:
    """The first way of running the whole graph that gives the CPU's result.

    TensorRT is free to lower any step to FP16, and a CUDA graph cannot hold every operator of every network.
    """
    expected = _probe(Model(path, "cpu", whole=True))
    files = [fp16_twin(path), path] if fp16_twin(path).is_file() else [path]
    for file in files:
        for cuda_graph in (True, False):
            try:
                model = Model(file, device, whole=True, cuda_graph=cuda_graph)
            except RadflowError as error:
                failure = error
                continue
            pairs = zip(_probe(model), expected, strict=True)
            if all(np.abs(got - right).mean() <= TOLERANCE * np.abs(right).mean() for got, right in pairs):
                return model
            failure = RadflowError(f"{file} gives other flow on {device} than {path.name} does on the CPU")
        log.warning("%s", failure)
    raise failure


def _probe(model: Model) -> Fields:
    """A round on dots that drift right."""
    size, count, rng = (320, 240), 20_000, np.random.default_rng(0)
    t, dot = np.arange(count), rng.integers(0, 1000, count)
    x, y = rng.uniform(0, 1, (2, 1000))[:, dot] * [[size[0] - 9], [size[1] - 1]]
    voxel = Voxeliser(model.grid, size)(Events.of(t, x + 8 * t / count, y, dot % 2), 0, count)
    prior = np.zeros((2, *model.field_shape), np.float32)
    prior[0] = 6 / size[0]
    return model.run(voxel=voxel, prior=prior, extent=extent(size))
