"""The model file: one round of a network as an ONNX graph, with what is needed to use it in its metadata.

Fields cover the sensor evenly. Times are in windows, and r_max is half the sensor's diagonal.

Inputs
    voxel       (1, *the grid's shape), from `Voxeliser`
    prior       (1, 2, rows, columns): the last round's `motion`, or zero; a network may do without it
    extent      (1, 2): the sensor's width and height, in r_max; likewise
Outputs
    motion      x and y, in the sensor's width and height: the straight path that lines the window's events up
    flow        likewise: the velocity at the window's end
    sigma       the flow's expected endpoint error, in r_max
    confidence  the chance that this error is under half of the true speed

`flow` and `sigma` share a shape, which may be finer than that of the others.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import AnyGrid, grid_kind

VERSION = 2
INPUTS = ("voxel", "prior", "extent")
OUTPUTS = ("motion", "flow", "sigma", "confidence")
# A graph that holds a tensor of this name measures as `cpu/measurer.py` does, which can then stand in for that part.
# Rename it when a measure changes its meaning: older files then run whole.
MEASURED = "measured_1"
# Likewise, the input and outputs of two stacks of convolutions. The kernels can stand in for all that is between them.
STACKS = (("described_2", "features_2", "weighing_2"), ("seen_2", "heads_2", "contest_2"))
UNITS = "motion and flow: sensor sides per window; sigma and extent: half diagonals; x right, y down"
MAX_BYTES = 2**30


@dataclass(frozen=True)
class ModelInfo:
    network: str
    grid: AnyGrid
    precision: str  # FP32 or FP16
    training: list[dict[str, Any]]  # the runs behind the weights, oldest first
    solver: list[float]  # what the kernels need of the weights between the STACKS, if the graph has those

    def metadata(self) -> dict[str, str]:
        return {
            "radflow_format_version": str(VERSION),
            "network": self.network,
            "grid": json.dumps(asdict(self.grid)),
            "precision": self.precision,
            "units": UNITS,
            "training": json.dumps(self.training),
            "solver": json.dumps(self.solver),
        }


def fp16_twin(path: Path) -> Path:
    return path.with_suffix(".fp16" + path.suffix)


def read_model(path: Path) -> tuple[onnx.ModelProto, ModelInfo]:
    way_out = "give a model.onnx that `radflow train` or `radflow export` wrote"
    if not path.is_file():
        raise RadflowError(f"there is no model file {path}: {way_out}")
    if path.stat().st_size > MAX_BYTES:
        raise RadflowError(f"{path} is over 1 GiB, so it is not a radflow model: {way_out}")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        stored = {entry.key: entry.value for entry in model.metadata_props}
        if (version := int(stored["radflow_format_version"])) > VERSION:
            raise RadflowError(f"{path} has format {version}, newer than this release's: upgrade radflow_ros")
        keys = json.loads(stored["grid"])
        grid = grid_kind(keys)(**keys)
        if tuple(side.dim_value for side in model.graph.input[0].type.tensor_type.shape.dim[1:]) != grid.shape:
            raise ValueError("the graph's voxel is not the grid's")
        training, solver = json.loads(stored["training"]), json.loads(stored.get("solver", "[]"))
        return model, ModelInfo(stored["network"], grid, stored["precision"], training, solver)
    except (DecodeError, LookupError, ValueError, TypeError) as error:
        raise RadflowError(f"{path} is not a radflow model: {way_out}") from error
