import logging
import shutil
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from filming import SIZE, estimates, sliding

from radflow_ros import FlowEstimator, RadflowError, Settings
from radflow_ros.flow.grid import Grid
from radflow_ros.flow.model import backend
from radflow_ros.flow.model.backend import load_model, select_backend
from radflow_ros.flow.model.file import read_model
from radflow_ros.flow.model.iteration import Model
from radflow_ros.resources import MODELS

SMALL = MODELS / "small"
without_gpu = pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="onnxruntime-gpu is installed"
)


@pytest.mark.parametrize(("file", "precision"), [("model.onnx", "FP32"), ("model.fp16.onnx", "FP16")])
@pytest.mark.parametrize(("name", "rings", "sectors"), [("tiny", 96, 256), ("small", 96, 256), ("large", 192, 512)])
def test_the_shipped_files_describe_themselves(name, rings, sectors, file, precision):
    model, info = read_model(MODELS / name / file)
    onnx.checker.check_model(model)
    assert (info.network, info.grid, info.precision) == (name, Grid(rings, sectors, 9, 0.28), precision)
    assert info.training[-1]["steps"] > 0


def test_the_shipped_models_stay_small():
    assert sum(path.stat().st_size for path in MODELS.rglob("*")) < 45_000_000


@pytest.mark.parametrize(("name", "columns"), [("tiny", 80), ("Small", 80), ("large", 160)])
def test_each_size_is_chosen_by_name_and_draws_from_its_own_field(name, columns):
    estimator = FlowEstimator((320, 180), Settings(model=name, dense=True, device="cpu"))
    estimator.add(sliding(lambda t: 300 * t, 0.04, 300))
    flow = estimator.flush().flow
    assert np.median(flow[:, :220], axis=(0, 1)) == pytest.approx((300, 0), abs=15)
    # Bilinear enlargement has as many independent columns as the field that it began with.
    assert np.linalg.matrix_rank(flow.transpose(1, 0, 2).reshape(320, -1), tol=2e-3) == pytest.approx(columns, rel=0.25)


@pytest.mark.parametrize(("works", "name"), [(True, "large"), (False, "small")])
def test_the_default_is_large_only_on_a_gpu_that_works(monkeypatch, works, name):
    def on_gpu(path, device):
        if not works:
            raise RadflowError("no driver")
        return Model(path, "cpu")

    monkeypatch.setattr(backend, "is_installed", lambda device: True)
    monkeypatch.setattr(backend, "select_backend", on_gpu)
    assert load_model(Settings()).network == name
    assert load_model(Settings(model="tiny")).network == "tiny"


def test_a_cuda_graph_is_checked_and_run_on_one_thread(monkeypatch):
    threads, run = [], onnxruntime.InferenceSession.run_with_iobinding

    def noted(session, binding):
        threads.append((session, threading.get_ident()))
        run(session, binding)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run_with_iobinding", noted)
    estimator = FlowEstimator(SIZE, model=select_backend(SMALL / "model.onnx", "cpu"))
    checks = len(threads)
    (user := threading.Thread(target=estimator.warm_up)).start()
    user.join()
    assert len(threads) > checks
    assert len(set(threads[checks - 2 :])) == 1


@without_gpu
def test_auto_takes_the_cpu_and_says_so(caplog):
    with caplog.at_level(logging.INFO, "radflow_ros"):
        estimator = FlowEstimator((64, 48))
    assert (estimator.device, estimator.precision) == ("cpu", "FP32")
    assert "small on cpu in FP32" in caplog.text


@without_gpu
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_missing_device_is_an_error(device):
    with pytest.raises(RadflowError, match=f"device {device} .* onnxruntime-gpu"):
        FlowEstimator((64, 48), Settings(device=device))


def test_the_gpu_path_run_on_the_cpu_takes_fp16_and_gives_the_same_flow():
    model = select_backend(SMALL / "model.onnx", "cpu")
    assert (model.precision, model.warp(np.ones(2, np.float32))) == ("FP16", None)
    events = sliding(lambda t: 300 * t, 0.04, 300)
    estimator = FlowEstimator(SIZE, Settings(dense=True), model)
    list(estimator.push(events))
    assert np.abs(estimator.flush().flow - estimates(events, dense=True)[-1].flow).mean() < 1  # of 300 px/s


def test_an_fp16_twin_that_gives_other_flow_is_passed_over(tmp_path):
    shutil.copy(SMALL / "model.onnx", tmp_path)
    twin = onnx.load(SMALL / "model.fp16.onnx")
    for tensor in twin.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            tensor.raw_data = (-onnx.numpy_helper.to_array(tensor)).tobytes()
    onnx.save(twin, tmp_path / "model.fp16.onnx")
    assert select_backend(tmp_path / "model.onnx", "cpu").precision == "FP32"


def altered(**metadata):
    model = onnx.load(SMALL / "model.onnx")
    stored = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, stored | metadata if metadata else {})
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "not a radflow model"),
        (lambda: b"t x y p\n", "not a radflow model"),
        (lambda: (SMALL / "weights.pt").read_bytes(), "not a radflow model"),
        (lambda: (SMALL / "model.onnx").read_bytes()[:100_000], "not a radflow model"),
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
    model = onnx.load(SMALL / "model.onnx")
    bias = next(tensor for tensor in model.graph.initializer if tensor.name.endswith("down.1.0.first.bias"))
    bias.raw_data = np.float32("nan").tobytes() + bias.raw_data[4:]
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(RadflowError, match="not numbers"):
        FlowEstimator((64, 48), Settings(model=str(tmp_path / "model.onnx")))


@pytest.mark.parametrize(
    ("name", "source"), [("confidence", "sigma"), ("sigma", "confidence"), ("flow", "sigma"), ("motion", "flow")]
)
def test_an_output_of_another_shape_is_refused(tmp_path, name, source):
    model = onnx.load(SMALL / "model.onnx")
    outputs = {value.name: value for value in model.graph.output}
    for node in model.graph.node:
        node.input[:], node.output[:] = (
            ["spare" if one == name else one for one in end] for end in (node.input, node.output)
        )
    model.graph.node.append(onnx.helper.make_node("Identity", [source], [name]))
    outputs[name].type.CopyFrom(outputs[source].type)
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(RadflowError, match="has the shape"):
        FlowEstimator((64, 48), Settings(model=str(tmp_path / "model.onnx")))


def test_a_missing_model(tmp_path):
    with pytest.raises(RadflowError, match=r"no model file.*tiny, small, large"):
        FlowEstimator((64, 48), Settings(model=str(tmp_path / "absent.onnx")))
