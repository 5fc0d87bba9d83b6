"""What an earlier release stored opens, and gives what it gave."""

import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from radflow_ros import FlowEstimator, Settings
from radflow_ros.cli.main import main
from radflow_ros.flow.grid import Grid
from radflow_ros.flow.model.iteration import Model
from radflow_ros.simulation.clips import passing
from radflow_ros.training import job
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.data.samples import to_sample
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.export.graph import on_fine_grid
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.interface import Inputs
from radflow_ros.training.networks.lattice import FIELD

CLIP = passing((160, 120), 0.1)
SAMPLES = ["format1", "format2", "format3", "format3-irr-pwc", "format4-radial-swin", "format4-raft"]
before_format_3 = pytest.mark.parametrize("stored", SAMPLES[:2], indirect=True)


@pytest.fixture(params=SAMPLES)
def stored(tmp_path, request):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    return tmp_path


def test_a_checkpoint_gives_what_its_model_gave(stored):
    checkpoint = Checkpoint.load(stored / "checkpoint.pt")
    one = to_sample(simulated_window(CLIP), checkpoint.architecture.grid)
    network = checkpoint.network().eval()
    prior = resized(0.02 * torch.randn(1, 2, 4, 4, generator=torch.Generator().manual_seed(0)), network.field)
    inputs = {"voxel": one.voxel.numpy()[None], "prior": prior.numpy(), "extent": one.extent.numpy()[None]}
    session = onnxruntime.InferenceSession(stored / "model.onnx", providers=["CPUExecutionProvider"])
    outputs = session.run(None, {entry.name: inputs[entry.name] for entry in session.get_inputs()})
    motion, flow, sigma, confidence = map(torch.from_numpy, outputs)
    with torch.no_grad():
        found = network(Inputs(*map(torch.from_numpy, inputs.values())))
    shape = found.flow.shape[2:]  # Format 1 had no upsampling.
    expected = motion, resized(flow, shape), resized(sigma.log(), shape), confidence
    for field, wanted in zip((*found[:3], found.confidence_logit.sigmoid()), expected, strict=True):
        assert (field - wanted).norm() < 1e-3 * wanted.norm()


@before_format_3
def test_a_model_runs_as_its_checkpoint_does_when_exported_again(stored):
    main(["export", str(stored / "checkpoint.pt"), "-o", str(stored / "again.onnx")])
    one = to_sample(simulated_window(CLIP), Grid())
    inputs = {"voxel": one.voxel.numpy(), "prior": np.full((2, *FIELD), 0.01, np.float32), "extent": one.extent.numpy()}
    first, again = (Model(stored / name, "cpu").run(**inputs) for name in ("model.onnx", "again.onnx"))
    assert np.abs(first.motion).mean() > 0.005
    assert np.abs(first.motion - again.motion).mean() < 1e-3 * np.abs(first.motion).mean()
    estimator = FlowEstimator(CLIP.size, Settings(dense=True, model=stored / "model.onnx"))
    estimator.add(CLIP.events())
    result = estimator.flush()
    assert result.stage_seconds["network"] > 0
    assert np.isfinite(result.flow).all()


@before_format_3
def test_its_default_network_is_least_squares_and_serves_the_fine_grid(stored):
    checkpoint = Checkpoint.load(stored / "checkpoint.pt")
    assert checkpoint.architecture.name == checkpoint.history[-1]["recipe"]["network"]["name"] == "least-squares"
    assert on_fine_grid(checkpoint).network().motion_features.grid.shape == (9, 192, 512)


def test_a_run_resumes(stored, monkeypatch):
    monkeypatch.setattr(job, "export", lambda *_: None)  # It is tested above, and takes longer than the run.
    before = Checkpoint.load(stored / "checkpoint.pt")
    (stored / "model.onnx").unlink()
    job.resume_run(stored)
    after = Checkpoint.load(stored / "weights.pt")
    assert (before.history[-1]["steps"], after.history[-1]["steps"]) == (36, 40)
    # Each parameter has kept its own optimiser state, which counts the steps.
    states = Checkpoint.load(stored / "checkpoint.pt").run["optimiser"]["state"].values()
    assert [(state["step"], state["exp_avg"].shape) for state in states] == [
        (40, w.shape) for w in after.network().parameters()
    ]
    assert 0 < max((after.weights[name] - old).abs().max() for name, old in before.network().named_parameters()) < 0.05
