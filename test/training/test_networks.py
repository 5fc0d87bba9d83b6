import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.flow.grid import CartesianGrid, Grid, bin_times
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.resources import MODELS
from radflow_ros.simulation.clips import steady
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.data.batches import cold_start, network_inputs
from radflow_ros.training.data.samples import to_sample
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.networks.catalogue import NETWORKS, Architecture
from radflow_ros.training.networks.filters import BLUR, cell_centres, compensated, filtered, resized
from radflow_ros.training.networks.interface import Inputs
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.papers.pwc import cost_volume
from radflow_ros.training.networks.papers.radial_swin import occlusion
from radflow_ros.training.networks.papers.raft import Correlation, convex_upsampled
from radflow_ros.training.networks.papers.swin import Swin, WindowAttention
from radflow_ros.training.networks.polar import polar_compensated, ring_and_angle
from radflow_ros.training.recipe import load_recipe

EXTENT = torch.tensor([[1.6, 1.2]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def window():
    return simulated_window(steady((240, 180), 0.1, shift=(50, -30), turn=0.2))


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


# IRR-PWC's is that of Hur and Roth's PWC-Net with IRR alone; occlusion and the backward flow bring theirs to 6.36 M.
@pytest.mark.parametrize(("name", "published"), [("pwc", 8.75e6), ("irr-pwc", 3.35e6), ("raft", 5.3e6)])
def test_full_size_is_near_the_published_one(name, published):
    assert count(Architecture(name).build()) == pytest.approx(published, rel=0.02)


def test_the_papers_network_has_its_stated_size_and_learns_at_it():
    architecture = load_recipe("paper").network
    network = architecture.build()
    convolutions = [layer for layer in network.cnn.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [(layer.out_channels, layer.stride[0]) for layer in convolutions] == [(64, 2), (128, 2), (256, 1), (256, 1)]
    assert [block.attend.mix.in_features for block in network.swin.inner.blocks] == [
        *[96] * 2, *[192] * 2, *[384] * 6, *[768] * 2,
    ]  # fmt: skip
    heads = [network.head, *network.cycle]
    assert [(head.step.in_channels, head.iterations) for head in heads] == [(128, 12)] * 4
    assert network.sectors.shape == (9, 8, 12)
    assert network.gamma.item() == pytest.approx(0.1)
    inputs = Inputs(torch.randn(1, *architecture.grid.shape), 0.05 * torch.randn(1, 2, *FIELD), EXTENT)
    estimate = network(inputs)
    sum(field.square().sum() for field in (*estimate[:4], *estimate.cycle)).backward()
    assert all(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize(("grid", "sectors"), [(None, (8, 12)), (Grid(36, 48), (9, 12)), (Grid(128, 200), (16, 25))])
def test_the_cnn_shrinks_any_grid_as_far_as_it_halves(grid, sectors):
    assert Architecture("radial-swin", 0.1, grid).build().sectors.shape[1:] == sectors


def test_the_literal_voxel_of_eight_by_twelve_is_not_strided():
    network = Architecture("radial-swin", 0.1, Grid(8, 12), iterations=1).build()
    assert network.sectors.shape == (9, 8, 12)
    assert (
        network(Inputs(torch.randn(2, 9, 8, 12), torch.zeros(2, 2, *FIELD), EXTENT.expand(2, 2))).flow.shape[2:]
        == FIELD
    )


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0.05, 0.95))
def test_a_masked_cell_cannot_change_attentions_output(seed, share):
    torch.manual_seed(seed)
    swin, images = Swin(8, [8, 16], [2, 2], (8, 12)), torch.randn(2, 8, 8, 12)
    empty = (torch.rand(2, 1, 8, 12) < share).float()
    changed = images + 100 * torch.randn_like(images) * empty
    assert torch.equal(swin(images, empty) * (1 - empty), swin(changed, empty) * (1 - empty))
    assert not empty.any() or not torch.equal(
        swin(images, 0 * empty) * (1 - empty), swin(changed, 0 * empty) * (1 - empty)
    )


@pytest.mark.parametrize(
    ("shift", "rings", "sectors"), [(0, range(7), range(7)), (3, range(4), [0, 1, 2, 3, 9, 10, 11])]
)
def test_attention_stays_in_its_window_which_wraps_when_shifted(shift, rings, sectors):
    tokens = torch.randn(1, 96, 8, requires_grad=True)
    WindowAttention(8, (8, 12), shift)(tokens, torch.zeros(1, 96))[0, 0].sum().backward()
    assert set(tokens.grad[0].any(dim=1).nonzero().flatten().tolist()) == {12 * k + s for k in rings for s in sectors}


def test_radial_and_angular_outputs_become_zoom_and_clockwise_turn():
    network = Architecture("radial-swin", 0.1, iterations=1).build().eval()
    x, y = cell_centres(FIELD) * EXTENT[0, :, None, None]
    for bias, direction in (([1.0, 0], torch.stack([x, y])), ([0, 1.0], torch.stack([-y, x]))):
        network.head.step.weight.data.zero_()
        network.head.step.bias.data = torch.tensor(bias)
        motion = network(Inputs(torch.randn(1, *network.grid.shape), torch.zeros(1, 2, *FIELD), EXTENT)).motion
        assert torch.cosine_similarity(motion[0] * EXTENT[0, :, None, None], direction, dim=0).min() > 0.99


def test_occlusion_is_found_at_a_motion_boundary_only():
    motion = torch.zeros(1, 2, *FIELD)
    motion[:, 0, :, 20:] = 0.1  # four cells
    assert occlusion(motion, EXTENT)[0, 0].all(dim=0).nonzero().flatten().tolist() == [20, 21, 22, 23]
    assert not occlusion(0.1 * cell_centres(FIELD)[None], EXTENT).any()


def test_the_angle_is_atan2():
    positions = torch.cat(
        [torch.randn(1, 2, 1, 500), torch.tensor([[0.0, 1, 0, -1], [1, 0, -1, 0]])[None, :, None]], dim=3
    )
    assert torch.allclose(ring_and_angle(positions, Grid())[1], positions[:, 1].atan2(positions[:, 0]), atol=2e-5)


@pytest.mark.parametrize("spread", [0.05, 2])  # The second leads far outside the sensor.
@pytest.mark.parametrize(("name", "grid"), [("small", Grid()), ("large", None), ("tiny", Grid(48, 64, 5, 0.12))])
def test_the_warp_kernel_equals_the_graph(window, name, grid, spread):
    architecture = Architecture(name, grid=grid)
    network, grid = architecture.build(), architecture.voxel_grid
    prior = resized(spread * torch.randn(1, 2, 3, 3), network.field)
    inputs = network_inputs(network, to_sample(window, grid).map(lambda field: field[None]), prior)
    expected = network.warp(*inputs[:3])
    assert ((inputs.moments - expected).norm(dim=(2, 3)) < 5e-4 * expected.norm(dim=(2, 3))).all()


def test_the_shipped_weights_serve_a_cartesian_grid_too(window):
    grid = CartesianGrid(128, 160)
    network, one = Architecture(grid=grid).build(), to_sample(window, grid)
    network.load_state_dict(Checkpoint.load(MODELS / "small/weights.pt").weights)
    flow = cold_start(network, [one])[1].flow
    assert (flow[0] - one.target.flow).norm() < 0.15 * one.target.flow.norm()


@pytest.mark.parametrize("grid", [Grid(), Grid(r0=0.03), CartesianGrid(128, 160)])
def test_untrained_least_squares_find_the_motion_on_any_grid(window, grid):
    network, one = Architecture("least-squares", grid=grid).build(), to_sample(window, grid)
    motion = cold_start(network, [one])[1].motion
    assert (resized(motion, (64, 80))[0] - one.target.motion).norm() < 0.3 * one.target.motion.norm()


def test_a_cartesian_voxel_at_the_sensors_size_is_a_plain_histogram():
    rng = np.random.default_rng(0)
    events = Events.of(np.sort(rng.integers(0, 9, 500)), *rng.integers(0, [[12], [10], [2]], (3, 500)))
    expected = np.zeros((9, 10, 12))
    np.add.at(expected, (events.t, events.y, events.x), 2 * events.p - 1)
    assert np.allclose(Voxeliser(CartesianGrid(10, 12), (12, 10))(events, 0, 8), expected, atol=1e-5)


def test_both_cost_volumes_are_the_products_at_each_offset():
    newer, older = torch.randn(2, 2, 3, 8, 10)
    padded = torch.nn.functional.pad(older, (4, 4, 4, 4))
    expected = torch.stack([(newer * padded[..., i : i + 8, j : j + 10]).sum(1) for i in range(9) for j in range(9)], 1)
    assert torch.allclose(cost_volume(newer, older, 4), expected, atol=1e-5)
    looked_up = Correlation(newer, older, 4).lookup(cell_centres((8, 10)).expand(2, -1, -1, -1))
    assert torch.allclose(looked_up[:, :81], expected, atol=1e-4)


@pytest.mark.parametrize("grid", [Grid(128, 192), CartesianGrid(128, 160)])
def test_a_warm_start_lines_the_bins_up_along_the_true_motion(window, grid):
    one = to_sample(window, grid)
    bins, tau = filtered(one.voxel[None], BLUR, BLUR), torch.tensor(bin_times(grid)[0]).float()[:, None, None, None]

    def agreement(factor):
        motion = factor * one.target.motion[None]
        if isinstance(grid, Grid):
            return polar_compensated(bins, motion, one.extent[None], tau, grid).sum(dim=1).square().sum()
        return compensated(bins, motion, tau).sum(dim=1).square().sum()

    assert agreement(1) > 1.05 * max(map(agreement, (-1, 0, 0.5, 1.5)))


@pytest.mark.parametrize("name", ["radial-swin", "pwc", "irr-pwc", "raft"])
def test_a_narrow_network_learns_from_a_batch(name):
    """At these sizes and with AVX-512, a strided 1×1 convolution would crash the process."""
    architecture = Architecture(name, 0.125, None if "swin" in name else CartesianGrid(128, 160), iterations=1)
    network = architecture.build()
    inputs = Inputs(torch.randn(8, *architecture.grid.shape), torch.zeros(8, 2, *network.field), EXTENT.expand(8, 2))
    sum(field.square().sum() for field in network(inputs)[:4]).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_convex_upsampling_takes_the_neighbour_that_the_mask_names():
    motion, mask = torch.randn(1, 2, 3, 4), torch.zeros(1, 9, 64, 3, 4)
    mask[:, 4] = 100
    expected = motion.repeat_interleave(8, dim=2).repeat_interleave(8, dim=3)
    assert torch.allclose(convex_upsampled(motion, mask.flatten(1, 2)), expected)


@pytest.mark.parametrize("name", NETWORKS)
def test_an_empty_window_gives_numbers(name):
    architecture = Architecture(name, 0.1, iterations=1)
    network = architecture.build().eval()
    estimate = network(Inputs(torch.zeros(1, *architecture.grid.shape), torch.zeros(1, 2, *network.field), EXTENT))
    assert all(field.isfinite().all() for field in estimate[:4])


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"name": "flownet"}, "radial-swin"),
        ({"width": 0}, "width"),
        ({"grid": Grid(bins=2)}, "bins"),
        ({"grid": Grid(10**5, 10**5)}, "cells"),
        ({"grid": Grid(8, 12)}, "sectors"),
        ({"name": "raft", "grid": Grid()}, "rows"),
        ({"name": "radial-swin", "grid": Grid(30, 48)}, "multiples of 4"),
    ],
)
def test_an_impossible_network_is_refused(keys, named):
    with pytest.raises(RadflowError, match=named):
        Architecture(**keys)
