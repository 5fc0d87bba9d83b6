"""Chooses the model and the device that the settings ask for."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.flow.fields import Fields
from radflow_ros.flow.grid import extent
from radflow_ros.flow.model.file import fp16_twin
from radflow_ros.flow.model.iteration import Model
from radflow_ros.flow.model.session import is_installed
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.resources import MODEL_NAMES, MODELS
from radflow_ros.settings import Settings

log = logging.getLogger(__name__)

TOLERANCE = 0.02  # A device's mean absolute difference from the CPU's result, relative to that result.


def load_model(settings: Settings) -> Model:
    model = None
    if settings.device in ("cuda", "tensorrt"):
        model = _on_gpu(model_path(settings.model or "large"), settings.device)
    elif settings.device == "auto" and is_installed("cuda"):
        try:
            model = _on_gpu(model_path(settings.model or "large"), "cuda")
        except RadflowError as error:
            log.warning("%s", error)
    model = model or Model(model_path(settings.model or "small"), "cpu")
    log.info("running %s on %s in %s", model.network, model.device, model.precision)
    return model


def model_path(name: str) -> Path:
    """`name` is a shipped model's, in any letter case, or a path."""
    shipped = name.strip().lower()
    return MODELS / shipped / "model.onnx" if shipped in MODEL_NAMES else Path(name).expanduser()


def _on_gpu(path: Path, device: str) -> Model:
    way_out = "replace onnxruntime with an onnxruntime-gpu that matches your CUDA, or use device cpu"
    if not is_installed(device):
        raise RadflowError(f"device {device} is not installed: {way_out}")
    try:
        return select_backend(path, device)
    except RadflowError as error:
        raise RadflowError(f"device {device} is not usable ({error}): {way_out}") from error


def select_backend(path: Path, device: str) -> Model:
    """The fastest way of running the whole graph that gives the CPU's result.

    TensorRT is free to lower any step to FP16, and a CUDA graph cannot hold every operator of every network.
    """
    expected = _probe(Model(path, "cpu", whole=True))
    files = [fp16_twin(path), path] if fp16_twin(path).is_file() else [path]
    for file in files:
        for cuda_graph in (True, False):
            try:
                model = Model(file, device, whole=True, cuda_graph=cuda_graph)
                pairs = zip(_probe(model), expected, strict=True)
            except RadflowError as error:
                failure = error
                continue
            if all(_agree(got, right) for got, right in pairs):
                return model
            failure = RadflowError(f"{file} gives other flow on {device} than {path.name} does on the CPU")
        log.warning("%s", failure)
    raise failure


def _agree(got: np.ndarray, right: np.ndarray) -> bool:
    return got.shape == right.shape and bool(np.abs(got - right).mean() <= TOLERANCE * np.abs(right).mean())


def _probe(model: Model) -> Fields:
    """An iteration on dots that drift right."""
    size, count, rng = (320, 240), 20_000, np.random.default_rng(0)
    t, dot = np.arange(count), rng.integers(0, 1000, count)
    x, y = rng.uniform(0, 1, (2, 1000))[:, dot] * [[size[0] - 9], [size[1] - 1]]
    voxel = Voxeliser(model.grid, size)(Events.of(t, x + 8 * t / count, y, dot % 2), 0, count)
    prior = np.zeros((2, *model.field_shape), np.float32)
    prior[0] = 6 / size[0]
    return model.run(voxel=voxel, prior=prior, extent=extent(size))
