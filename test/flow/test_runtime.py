import logging
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from filming import SIZE, estimates, sliding

from radflow_ros import FlowEstimator, RadflowError, Settings
from radflow_ros.flow.grid import Grid
from radflow_ros.flow.model_file import STACKS, read_model
from radflow_ros.flow.runtime import fastest_faithful
from radflow_ros.resources import MODELS

without_gpu = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="onnxruntime-gpu is installed"
)


@pytest.mark.parametrize(("name", "precision"), [("model.onnx", "FP32"), ("model.fp16.onnx", "FP16")])
def test_the_shipped_files_describe_themselves(name, precision):
    model, info = read_model(MODELS / name)
    onnx.checker.check_model(model)
    assert (info.network, info.grid, info.precision) == ("default", Grid(96, 256, 9, 0.28), precision)
    assert info.training[-1]["steps"] > 0
    assert (MODELS / name).stat().st_size < 5_000_000


@without_gpu
def test_auto_takes_the_cpu_and_says_so(caplog):
    with caplog.at_level(logging.INFO, "radflow_ros"):
        estimator = FlowEstimator((64, 48))
    assert (estimator.device, estimator.precision) == ("cpu", "FP32")
    assert "cpu in FP32" in caplog.text


@without_gpu
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_missing_device_is_an_error(device):
    with pytest.raises(RadflowError, match=f"device {device} .* onnxruntime-gpu"):
        FlowEstimator((64, 48), Settings(device=device))


def test_the_gpu_path_run_on_the_cpu_takes_fp16_and_gives_the_same_flow():
    model = fastest_faithful(MODELS / "model.onnx", "cpu")
    assert (model.precision, model.measures) == ("FP16", 0)
    events = sliding(lambda t: 300 * t, 0.04, 300)
    estimator = FlowEstimator(SIZE, Settings(dense=True), model)
    list(estimator.push(events))
    assert np.abs(estimator.flush().flow - estimates(events, dense=True)[-1].flow).mean() < 1  # of 300 px/s


def test_an_fp16_twin_that_gives_other_flow_is_passed_over(tmp_path):
    shutil.copy(MODELS / "model.onnx", tmp_path)
    twin = onnx.load(MODELS / "model.fp16.onnx")
    for tensor in twin.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            tensor.raw_data = (-onnx.numpy_helper.to_array(tensor)).tobytes()
    onnx.save(twin, tmp_path / "model.fp16.onnx")
    assert fastest_faithful(tmp_path / "model.onnx", "cpu").precision == "FP32"


def altered(**metadata):
    model = onnx.load(MODELS / "model.onnx")
    stored = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, stored | metadata if metadata else {})
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "not a radflow model"),
        (lambda: b"t x y p\n", "not a radflow model"),
        (lambda: (MODELS / "weights.pt").read_bytes(), "not a radflow model"),
        (lambda: (MODELS / "model.onnx").read_bytes()[:100_000], "not a radflow model"),
        (altered, "not a radflow model"),
        (lambda: altered(grid='{"rings": 7}'), "not a radflow model"),
        (lambda: altered(radflow_format_version="99"), "upgrade radflow_ros"),
    ],
)
def test_a_file_that_is_no_model_of_ours(tmp_path, content, message):
    path = tmp_path / "model.onnx"
    path.write_bytes(content())
    with pytest.raises(RadflowError, match=message):
        FlowEstimator((64, 48), Settings(model=str(path)))


def test_a_weight_that_is_not_a_number_is_refused(tmp_path):
    model = onnx.load(MODELS / "model.onnx")
    bias = next(tensor for tensor in model.graph.initializer if tensor.name.endswith("down.1.0.0.bias"))
    bias.raw_data = np.float32("nan").tobytes() + bias.raw_data[4:]
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(RadflowError, match="not numbers"):
        FlowEstimator((64, 48), Settings(model=str(tmp_path / "model.onnx")))


def test_a_graph_whose_layers_were_reordered_is_not_misread(tmp_path):
    model = onnx.load(MODELS / "model.onnx")
    nodes = list(model.graph.node)
    heads, contest = (next(node for node in nodes if node.output[0] == name) for name in STACKS[1][1:])
    nodes.remove(contest)
    nodes.insert(nodes.index(heads), contest)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(RadflowError, match="layers are not those"):
        FlowEstimator((64, 48), Settings(model=str(tmp_path / "model.onnx"), device="cpu"))


def test_a_missing_model(tmp_path):
    with pytest.raises(RadflowError, match="no model file"):
        FlowEstimator((64, 48), Settings(model=str(tmp_path / "absent.onnx")))
