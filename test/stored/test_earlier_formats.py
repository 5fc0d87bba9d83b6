"""What an earlier release stored opens, and gives what it gave."""

import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from radflow_ros import FlowEstimator, Settings
from radflow_ros.flow.lattice import FIELD, FINE
from radflow_ros.flow.runtime import Model
from radflow_ros.simulation.clips import passing
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.job import resume_run
from radflow_ros.training.networks.estimate import Inputs
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.samples import sample
from radflow_ros.training.simulated import simulated_window

CLIP = passing((160, 120), 0.1)


@pytest.fixture
def first(tmp_path):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    return tmp_path


def test_a_checkpoint_gives_what_its_model_gave(first):
    checkpoint = Checkpoint.load(first / "checkpoint.pt")
    one = sample(simulated_window(CLIP), checkpoint.architecture.grid)
    prior = resized(0.02 * torch.randn(1, 2, 4, 4, generator=torch.Generator().manual_seed(0)), FIELD)
    inputs = {"voxel": one.voxel[None], "prior": prior.numpy(), "extent": one.extent[None]}
    session = onnxruntime.InferenceSession(first / "model.onnx", providers=["CPUExecutionProvider"])
    motion, flow, sigma, confidence = map(torch.from_numpy, session.run(None, inputs))
    with torch.no_grad():
        found = checkpoint.network().eval()(Inputs(*map(torch.from_numpy, inputs.values())))
    expected = motion, resized(flow, FINE), resized(sigma.log(), FINE), confidence
    for field, wanted in zip((*found[:3], found.trust.sigmoid()), expected, strict=True):
        assert (field - wanted).norm() < 1e-3 * wanted.norm()


def test_a_model_runs_on_the_measuring_kernels_as_it_does_whole(first):
    flows = []
    for whole in (False, True):
        model = Model(first / "model.onnx", "cpu", whole)
        assert bool(model.measures) != whole
        estimator = FlowEstimator(CLIP.size, Settings(dense=True), model)
        estimator.add(CLIP.events())
        flows.append(estimator.flush().flow)
    assert np.abs(flows[0]).mean() > 10
    assert np.abs(flows[0] - flows[1]).mean() < 0.01 * np.abs(flows[1]).mean()


def test_a_run_resumes(first):
    before = Checkpoint.load(first / "checkpoint.pt")
    (first / "model.onnx").unlink()
    resume_run(first)
    after = Checkpoint.load(first / "weights.pt")
    assert (before.history[-1]["steps"], after.history[-1]["steps"]) == (36, 40)
    assert 0 < max((after.weights[name] - tensor).abs().max() for name, tensor in before.weights.items()) < 0.05
