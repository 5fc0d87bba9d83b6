"""The step and the replay buffer, as a GPU needs them."""

import pytest
import torch

from radflow_ros.training.data.mixture import Mixture
from radflow_ros.training.data.replay import Replay, fitting_capacity
from radflow_ros.training.data.samples import flipped_motion
from radflow_ros.training.distributed import Distributed
from radflow_ros.training.muon import Muon, orthogonalised
from radflow_ros.training.networks.interface import Inputs
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.layers import MixedPrecision
from radflow_ros.training.recipe import load_recipe
from radflow_ros.training.step import Step

CPU = Distributed(torch.device("cpu"))


@pytest.fixture(scope="module", params=[True, False], ids=["labelled", "label-free"])
def mixture(request):
    return Mixture(load_recipe("smoke", workers=0, optimiser="muon"), {}, request.param)


@pytest.fixture(scope="module")
def replay(mixture):
    replay = Replay(mixture, 2, FIELD, CPU, step=0)
    replay.fill(0)
    return replay


def test_the_losses_read_no_value(mixture, replay, monkeypatch):
    """A tensor on the meta device has no values, so whatever would wait for a GPU fails there."""
    monkeypatch.setattr(MixedPrecision, "forward", lambda self, *inputs: self.inner(*inputs))  # It has no autocast.
    batch, prior = replay.draw(torch.Generator(), True, False)
    batch, network = batch.map(lambda field: field.to("meta")), mixture.recipe.network.build().to("meta")
    inputs = Inputs(batch.voxel.float(), prior.to("meta"), batch.extent)
    Step(network, mixture.recipe, CPU).losses(inputs, batch.target)[1]["total"].backward()
    assert network.decoder.inner.head.weight.grad.is_meta


def test_the_losses_compile_to_one_graph(mixture, replay):
    batch, prior = replay.draw(torch.Generator(), True, False)
    losses = Step(mixture.recipe.network.build(), mixture.recipe, CPU).losses
    arguments = Inputs(batch.voxel.float(), prior, batch.extent), batch.target
    whole = torch.compile(losses, fullgraph=True, backend="eager")
    assert torch.equal(whole(*arguments)[1]["total"], losses(*arguments)[1]["total"])


def test_an_estimate_returns_to_its_window_as_the_prior_of_most_visits(replay):
    generator, scales = torch.Generator().manual_seed(0), []

    def truth(batch, across, down):  # It differs between the two windows.
        size = batch.extent[:, :1, None, None] + batch.target[0].abs().mean(dim=(1, 2, 3), keepdim=True)
        return flipped_motion(0.02 * size.tanh() * torch.ones(2, 2, *FIELD), across, down)

    replay.remember(truth(replay.draw(generator, True, False)[0], True, False))
    for _ in range(100):
        batch, prior = replay.draw(generator, False, True)
        scales += (prior / truth(batch, False, True)).mean(dim=(1, 2, 3)).tolist()
    scales = torch.tensor(scales)
    assert 0.3 < ((scales - 1).abs() < 2e-3).float().mean() < 0.55
    assert 0.05 < (scales == 0).float().mean() < 0.2  # cold starts


def test_the_buffer_is_no_larger_than_the_run_needs_nor_than_its_share_of_memory(mixture, monkeypatch):
    short, endless = (mixture.recipe.model_copy(update={"steps": steps}) for steps in (800, 10**9))
    assert fitting_capacity(short, [mixture], CPU.device) == 100
    monkeypatch.setattr("os.sysconf", lambda name: 2**15)  # 1 GiB
    size = sum(field.nbytes for field in mixture[0].tensors)
    assert fitting_capacity(endless, [mixture], CPU.device) == 2**26 // size


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_muon_evens_out_the_singular_values_as_torchs_own_does(shape):
    torch.manual_seed(0)
    gradient = torch.randn(shape) * torch.logspace(-1, 0, shape[1])
    values = torch.linalg.svdvals(orthogonalised(gradient[None])[0])
    assert 0.6 < values.min() <= values.max() < 1.25
    weights = [torch.nn.Parameter(torch.ones(shape)) for _ in range(2)]
    ours = Muon(weights[:1], 0.1, lambda function: function)
    ours.param_groups[0]["lr"] = 0.1
    theirs = torch.optim.Muon(weights[1:], 0.1, 0.1, adjust_lr_fn="match_rms_adamw")
    for scale in (1, 2):
        for weight, optimiser in zip(weights, (ours, theirs), strict=True):
            weight.grad = scale * gradient.roll(scale, 0)
            optimiser.step()
    assert (weights[0] - weights[1]).norm() < 0.05 * (weights[1] - 1).norm()
