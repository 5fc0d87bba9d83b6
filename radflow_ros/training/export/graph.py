"""A checkpoint to ONNX, in FP32 and FP16. `flow/model/file.py` describes the files."""

from __future__ import annotations

import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import onnx_ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import optimizer
from torch import Tensor, nn

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import Grid
from radflow_ros.flow.model.file import INPUTS, MOMENTS, OUTPUTS, ModelInfo, fp16_twin
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.export.fp16 import in_half_precision
from radflow_ros.training.networks.interface import Estimate, Inputs, Network
from radflow_ros.training.networks.refiner.network import has_warp_kernel

OPSET = 18  # ONNX Runtime has run it since 1.14.
FINE_GRID = Grid(rings=192, sectors=512)
PRIVATE_KEYS = ("recordings", "mvsec", "dsec")  # recipe keys that name the user's files, which a shared model must not


class ExportedNetwork(nn.Module):
    """Returns the model file's outputs. Where the CPU's warp kernel applies, the warped moments follow them."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, voxel: Tensor, prior: Tensor, extent: Tensor) -> tuple[Tensor, ...]:
        network = self.network
        moments = [network.warp(voxel, prior, extent)] if has_warp_kernel(network) else []
        return *model_outputs(network(Inputs(voxel, prior, extent, *moments))), *moments


def model_outputs(estimate: Estimate) -> tuple[Tensor, ...]:
    """In the order of OUTPUTS."""
    return estimate.motion, estimate.flow, estimate.log_sigma.exp(), estimate.confidence_logit.sigmoid()


def export(checkpoint: Checkpoint, path: Path) -> None:
    """Write `path` and its FP16 twin, or neither."""
    architecture, history = checkpoint.architecture, [_without_paths(run) for run in checkpoint.history]
    with replacing(path) as full, replacing(fp16_twin(path)) as half:
        traced = _traced(checkpoint)
        for model, precision, scratch in ((in_half_precision(traced), "FP16", half), (traced, "FP32", full)):
            graph = model.graph
            # The exporter's notes hold stack traces, and so the paths of the machine that exported.
            for part in (graph, *graph.node, *graph.value_info, *graph.initializer, *graph.input, *graph.output):
                part.ClearField("metadata_props")
            info = ModelInfo(architecture.name, architecture.voxel_grid, precision, history)
            onnx.helper.set_model_props(model, info.metadata())
            scratch.write_bytes(model.SerializeToString())


def on_fine_grid(checkpoint: Checkpoint) -> Checkpoint:
    """The layers of `least-squares` see only its motion features, so the same weights work on a finer voxel."""
    architecture = checkpoint.architecture
    if architecture.name != "least-squares" or not isinstance(architecture.grid, Grid):
        raise RadflowError("--grid is for `least-squares` on a log-polar grid: leave it out; `large` has the fine one")
    grid = replace(architecture.grid, rings=FINE_GRID.rings, sectors=FINE_GRID.sectors)
    return replace(checkpoint, architecture=replace(architecture, grid=grid))


def _without_paths(run: dict[str, Any]) -> dict[str, Any]:
    recipe = {key: len(value) if key in PRIVATE_KEYS else value for key, value in run.get("recipe", {}).items()}
    return run | {"recipe": recipe}


def _traced(checkpoint: Checkpoint) -> onnx.ModelProto:
    network, architecture = checkpoint.network(), checkpoint.architecture
    example = torch.zeros(1, *architecture.voxel_grid.shape), torch.zeros(1, 2, *network.field), torch.ones(1, 2)
    internal = [MOMENTS] if has_warp_kernel(network) else []
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            ExportedNetwork(network).eval(),
            example,
            input_names=INPUTS,
            output_names=[*OUTPUTS, *internal],
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    _simplify(program.model)
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    for _ in internal:  # It was an output only so that it would get its name.
        graph.value_info.append(graph.output.pop())
    for unread in [value for value in graph.input if value.name not in network.inputs]:
        graph.input.remove(unread)
    return model


def _simplify(model: onnx_ir.Model) -> None:
    """The exporter's optimisation, but without its rewrite rules, which take quadratic time in the number of slices."""
    optimizer.inline(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    onnx_ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.NameFixPass(),
    )(model)
