"""The smoke recipe for each network, and the models that it and the shipped weights give."""

import json
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto

from radflow_ros.cli.main import main
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.grid import Grid
from radflow_ros.flow.model.file import OUTPUTS, fp16_twin, read_model
from radflow_ros.flow.model.iteration import Model
from radflow_ros.resources import MODELS
from radflow_ros.settings import Settings
from radflow_ros.simulation.clips import steady
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.data.samples import to_sample
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.export.graph import export
from radflow_ros.training.networks.catalogue import NETWORKS, Architecture
from radflow_ros.training.networks.interface import Inputs

CLIP = steady((160, 120), 0.1, shift=(45, -30))
FP32, FP16, BOOL = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BOOL
# From the CUDA part of ONNX Runtime's docs/OperatorKernels.md (commit 008eeb9) and, for DepthToSpace, its source.
# The types of data that each operator has a kernel for at opset 18, as far as our graphs could want them.
_FLOATS = """Abs Add AveragePool BatchNormalization Clip Conv DepthToSpace Div Erf Exp Floor Gemm Greater
    InstanceNormalization LayerNormalization LeakyRelu Less LessOrEqual Log MatMul Max MaxPool Min Mul Neg Pad Pow
    Reciprocal ReduceMax ReduceMean ReduceSum Relu Resize Sigmoid Softmax Softsign Sqrt Sub Tanh Where"""
_ANY = "Cast Concat Expand Gather GatherElements Identity Slice Split Squeeze Transpose Unsqueeze"
CUDA_KERNELS = {
    **dict.fromkeys(_FLOATS.split(), (FP32, FP16)),
    **dict.fromkeys(_ANY.split(), (FP32, FP16, BOOL)),
    "GridSample": (FP32,),
    "Reshape": (FP32, FP16, BOOL, TensorProto.INT64),
}
TRAINED = [name for name in NETWORKS if name != "tiny"]  # It differs from small only in its widths.
each_model = pytest.mark.parametrize("name", [*TRAINED, "shipped tiny", "shipped small", "shipped large"])


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @cache
    def trained(name):
        if name.startswith("shipped"):
            return MODELS / name.split()[1]
        out = tmp_path_factory.mktemp(name)
        main(["train", "--recipe", "smoke", "--network", name, "--out", str(out)])
        return out

    return trained


@each_model
def test_both_precisions_agree_with_torch(folder_of, name):
    checkpoint, path = Checkpoint.load(folder_of(name) / "weights.pt"), folder_of(name) / "model.onnx"
    one = to_sample(simulated_window(CLIP), checkpoint.architecture.grid)
    network = checkpoint.network().eval()
    inputs = {
        "voxel": one.voxel.numpy()[None],
        "prior": np.full((1, 2, *network.field), 0.01, np.float32),
        "extent": one.extent.numpy()[None],
    }
    with torch.no_grad():
        estimate = network(Inputs(*map(torch.from_numpy, inputs.values())))
    expected = estimate.motion, estimate.flow, estimate.log_sigma.exp(), estimate.confidence_logit.sigmoid()
    for file, tolerance in ((path, 1e-3), (fp16_twin(path), 1e-2)):
        session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        found = session.run(OUTPUTS, {entry.name: inputs[entry.name] for entry in session.get_inputs()})
        for field, wanted in zip(found, expected, strict=True):
            assert np.linalg.norm(field - wanted.numpy()) < tolerance * wanted.norm()


@each_model
def test_every_node_of_the_fp16_graph_has_a_cuda_kernel(folder_of, name):
    model, info = read_model(folder_of(name) / "model.fp16.onnx")
    graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    used = {(node.op_type, types[node.input[node.op_type == "Where"]]) for node in graph.node}
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 18)]
    assert [(operator, kind) for operator, kind in used if kind not in CUDA_KERNELS.get(operator, ())] == []
    assert info.precision == "FP16"
    filters = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    counts = [(tensor.data_type, np.prod(tensor.dims)) for tensor in graph.initializer if tensor.name in filters]
    assert sum(count for kind, count in counts if kind == FP16) > 0.8 * sum(count for _, count in counts)


def test_the_warp_kernel_serves_any_width_on_any_grid(tmp_path):
    torch.manual_seed(0)
    architecture = Architecture(width=1.25, grid=Grid(rings=48, sectors=100, bins=7, r0=0.05))
    network = architecture.build().eval()
    for head in (
        network.encoder.inner.head,
        network.decoder.inner.head,
    ):  # They start near zero, and would hide a fault.
        torch.nn.init.normal_(head.weight, std=0.02)
    export(Checkpoint(architecture, network.state_dict(), []), tmp_path / "model.onnx")
    one, prior = to_sample(simulated_window(CLIP), architecture.grid), np.full((2, *network.field), 0.01, np.float32)
    model = Model(tmp_path / "model.onnx", "cpu")
    found = model.run(prior=prior, moments=model.warp(one.extent.numpy()).load(one.voxel.numpy())(prior))
    with torch.no_grad():
        estimate = network(Inputs(*(torch.as_tensor(array[None]) for array in (one.voxel, prior, one.extent))))
    expected = estimate.motion, estimate.flow, estimate.log_sigma.exp(), estimate.confidence_logit.sigmoid()
    for field, wanted in zip(found, expected, strict=True):
        assert np.linalg.norm(field - wanted[0].numpy()) < 1e-3 * wanted.norm()


@pytest.mark.parametrize("name", TRAINED)
def test_each_network_runs_in_the_estimator(folder_of, name):
    estimator = FlowEstimator(CLIP.size, Settings(model=str(folder_of(name) / "model.onnx"), dense=True, rate=20.0))
    results = [*estimator.push(CLIP.events()), estimator.flush()]
    assert "network" in results[-1].stage_seconds
    assert all(result.flow.shape == (120, 160, 2) and np.isfinite(result.flow).all() for result in results)


@pytest.mark.parametrize("name", ["small", "least-squares", "radial-swin"])
def test_a_model_holds_its_history_but_no_training_heads_and_no_paths(folder_of, name):
    model, info = read_model(folder_of(name) / "model.onnx")
    assert any(key.startswith("cycle.") for key in Checkpoint.load(folder_of(name) / "weights.pt").weights)
    assert not any("cycle" in tensor.name for tensor in model.graph.initializer)
    assert (info.network, info.training[0]["steps"]) == (name, 6)
    assert b"radflow_ros/" not in model.SerializeToString()
    json.dumps(info.training, allow_nan=False)
