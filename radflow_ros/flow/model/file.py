"""The model file: one iteration of a network as an ONNX graph, with what is needed to use it in its metadata.

Fields cover the sensor evenly. Times are in windows, and r_max is half the sensor's diagonal.

Inputs
    voxel       (1, *the grid's shape), from `Voxeliser`
    prior       (1, 2, rows, columns): the last iteration's `motion`, or zero (optional)
    extent      (1, 2): the sensor's width and height, in r_max (optional)
Outputs
    motion      the mean displacement over the window, in sensor widths (x) and heights (y)
    flow        the velocity at the window's end, in the same units per window
    sigma       the flow's expected endpoint error, in r_max
    confidence  the chance that this error is under half of the true speed

`prior`, `motion` and `confidence` share their rows and columns. So do `flow` and `sigma`, which may be finer.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import AnyGrid, Grid, grid_kind
from radflow_ros.kernels.vectors import LANES
from radflow_ros.resources import MODEL_NAMES

VERSION = 2
INPUTS = ("voxel", "prior", "extent")
OUTPUTS = ("motion", "flow", "sigma", "confidence")
# On a CPU, `flow/warp.py` computes the tensor of this name in place of the graph. Rename it if its meaning changes, so
# that older files run their own warp.
MOMENTS = "moments"
UNITS = "motion and flow: sensor sides per window; sigma and extent: half diagonals; x right, y down"
MAX_BYTES = 2**30


@dataclass(frozen=True)
class ModelInfo:
    network: str
    grid: AnyGrid
    precision: str  # FP32 or FP16
    training: list[dict[str, Any]]  # the runs behind the weights, oldest first

    def metadata(self) -> dict[str, str]:
        return {
            "radflow_format_version": str(VERSION),
            "network": self.network,
            "grid": json.dumps(asdict(self.grid)),
            "precision": self.precision,
            "units": UNITS,
            "training": json.dumps(self.training),
        }


def fp16_twin(path: Path) -> Path:
    return path.with_suffix(".fp16" + path.suffix)


def read_model(path: Path) -> tuple[onnx.ModelProto, ModelInfo]:
    way_out = "give a model.onnx that `radflow train` or `radflow export` wrote"
    if not path.is_file():
        raise RadflowError(f"there is no model file {path}: name one of {', '.join(MODEL_NAMES)}, or {way_out}")
    if path.stat().st_size > MAX_BYTES:
        raise RadflowError(f"{path} is over 1 GiB, so it is not a radflow model: {way_out}")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        stored = {entry.key: entry.value for entry in model.metadata_props}
        if (version := int(stored["radflow_format_version"])) > VERSION:
            raise RadflowError(f"{path} has format {version}, newer than this release's: upgrade radflow_ros")
        keys = json.loads(stored["grid"])
        grid = grid_kind(keys)(**keys)
        if any(np.isnan(onnx.numpy_helper.to_array(tensor)).any() for tensor in model.graph.initializer):
            raise RadflowError(f"{path} has weights that are not numbers: train or export it again")
        info = ModelInfo(stored["network"], grid, stored["precision"], json.loads(stored["training"]))
    except (DecodeError, LookupError, ValueError, TypeError) as error:
        raise RadflowError(f"{path} is not a radflow model: {way_out}") from error
    if fault := _wrong_shape(shapes(model), grid):
        raise RadflowError(f"{path} is not a radflow model, since {fault}: {way_out}")
    return model, info


def shapes(model: onnx.ModelProto) -> dict[str, tuple[int, ...]]:
    """The shapes of the inputs, the outputs and MOMENTS. A dimension that is not fixed is 0."""
    graph = model.graph
    values = *graph.input, *graph.output, *(value for value in graph.value_info if value.name == MOMENTS)
    return {value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim) for value in values}


def _wrong_shape(found: dict[str, tuple[int, ...]], grid: AnyGrid) -> str | None:
    """Kernels do not check their indices, so a wrong shape must not reach them."""
    if missing := {"voxel", *OUTPUTS} - set(found):
        return f"it has no `{min(missing)}`"
    if foreign := set(found) - {*INPUTS, *OUTPUTS, MOMENTS}:
        return f"it has a `{min(foreign)}`"
    coarse, fine = found["motion"][2:], found["flow"][2:]
    wanted = {"voxel": grid.shape, "extent": (2,), "prior": (2, *coarse), "motion": (2, *coarse)}
    wanted |= {"confidence": (1, *coarse), "flow": (2, *fine), "sigma": (1, *fine)}
    for name, shape in found.items():
        if name != "extent" and (len(shape) != 4 or min(shape[2:]) < 2):
            return f"its `{name}` has the shape {shape}, which is no image of a fixed size"
        if name == MOMENTS and (shape[1] > grid.bins or shape[3] % LANES or not isinstance(grid, Grid)):
            return f"its `{name}` has the shape {shape}, which our warp does not give"
        if shape != (right := (1, *wanted.get(name, shape[1:]))):
            return f"its `{name}` has the shape {shape}, not {right}"
    return None
