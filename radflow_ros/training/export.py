"""A checkpoint to ONNX, in FP32 and FP16. `flow/model_file.py` describes the files."""

from __future__ import annotations

import logging
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from radflow_ros.files import replacing
from radflow_ros.flow.lattice import FIELD
from radflow_ros.flow.model_file import INPUTS, OUTPUTS, PRODUCTS, ModelInfo, fp16_twin
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.networks.deblur_net import DeblurNet
from radflow_ros.training.networks.unet import Reduced

OPSET = 18  # ONNX Runtime has run it since 1.14.


class Round(nn.Module):
    """The network, with the model file's outputs and then the products."""

    def __init__(self, network: DeblurNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, voxel: Tensor, prior: Tensor, extent: Tensor) -> tuple[Tensor, ...]:
        products = self.network.measure(voxel, prior, extent)
        estimate = self.network.improve(products, prior)
        return estimate.motion, estimate.flow, estimate.log_sigma.exp(), estimate.trust.sigmoid(), products


def export(checkpoint: Checkpoint, path: Path) -> None:
    """Write `path` and its FP16 twin, or neither."""
    with replacing(path) as full, replacing(fp16_twin(path)) as half:
        full.write_bytes(_graph(checkpoint, "FP32").SerializeToString())
        half.write_bytes(_graph(checkpoint, "FP16").SerializeToString())


def _graph(checkpoint: Checkpoint, precision: str) -> onnx.ModelProto:
    network, grid = checkpoint.network(), checkpoint.architecture.grid
    for part in network.modules():
        if isinstance(part, Reduced) and precision == "FP16":
            part.half()
    example = torch.zeros(1, *grid.shape), torch.zeros(1, 2, *FIELD), torch.ones(1, 2)
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        names = {"input_names": INPUTS, "output_names": [*OUTPUTS, PRODUCTS]}
        program = torch.onnx.export(Round(network).eval(), example, opset_version=OPSET, verbose=False, **names)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    graph.value_info.append(graph.output.pop())
    # The exporter's notes hold stack traces, and so the paths of the machine that exported.
    for part in (graph, *graph.node, *graph.value_info, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    info = ModelInfo(checkpoint.architecture.name, grid, precision, checkpoint.history)
    onnx.helper.set_model_props(model, info.metadata())
    return model
