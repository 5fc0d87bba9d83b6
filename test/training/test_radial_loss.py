"""The label-free losses, on clips whose motion is known."""

import numpy as np
import pytest
import torch

from radflow_ros.events.batch import Events
from radflow_ros.simulation.clips import steady
from radflow_ros.training.data.samples import LOSS_GRID, Observations, flipped, to_sample
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.data.windows import TrainingWindow
from radflow_ros.training.losses.alignment import pyramid
from radflow_ros.training.losses.auxiliary import collapse, photometric, smoothness, temporal
from radflow_ros.training.losses.label_free import label_free_losses
from radflow_ros.training.losses.pseudo_labels import MIN_MARGIN, coherence_margin
from radflow_ros.training.losses.radial import FORWARD_SHARE, RadialLoss
from radflow_ros.training.networks.cycle_heads import CycleHeads
from radflow_ros.training.networks.filters import cell_centres, resized
from radflow_ros.training.networks.interface import Cycle, Estimate
from radflow_ros.training.networks.lattice import FIELD, LATTICE
from radflow_ros.training.networks.polar import PAPER_GRID, Tessellation, field_positions
from radflow_ros.training.recipe import RadialSettings, load_recipe

SIZE, SECONDS = (346, 260), 0.1
MOTIONS = {"shift": {"shift": (100, -65)}, "zoom": {"zoom": 1.0}, "turn": {"turn": -1.0}}


class KnownMotion:
    def __init__(self, **motion):
        clip = steady(SIZE, SECONDS, **motion)
        self.sample = to_sample(simulated_window(clip, labelled=False, with_frames=True), LOSS_GRID)
        self.observed = Observations(*(field[None] for field in self.sample.target))
        self.extent = self.sample.extent[None]
        truth = torch.tensor(clip.flow(0) * SECONDS / SIZE, dtype=torch.float32)
        self.truth = resized(truth.permute(2, 0, 1)[None], FIELD)

    def wrong_motions(self):
        truth, centres = self.truth, cell_centres(FIELD)[None]
        to_a_line = centres * torch.tensor([1.0, 0])[:, None, None]
        collapsing = [factor * field for field in (centres, to_a_line) for factor in (-1, -0.5, 0.5, 1)]
        return [0 * truth, -truth, *collapsing]

    def near_misses(self):
        return [0.7 * self.truth, 1.3 * self.truth, self.truth + 0.01]

    def radial(self, bins=None, **settings):
        bins = self.observed.bins if bins is None else bins
        return RadialLoss(bins, pyramid(bins, 2), self.extent, RadialSettings(**settings))


def estimate(motion, reverse=None):
    zero = torch.zeros_like(motion)
    return Estimate(motion, motion, zero[:, :1], zero[:, :1], cycle=reverse is not None and Cycle(zero, zero, reverse))


@pytest.fixture(scope="module", params=MOTIONS)
def scene(request):
    return KnownMotion(**MOTIONS[request.param])


@pytest.mark.parametrize("decay", [0.3, RadialSettings().decay])
def test_the_radial_loss_is_lowest_at_the_true_flow(scene, decay):
    loss = scene.radial(decay=decay)
    for heads in (estimate, lambda motion: estimate(motion, -motion)):
        at_truth = loss(heads(scene.truth))["radial"]
        assert all(at_truth < 0.9 * loss(heads(wrong))["radial"] for wrong in scene.wrong_motions())
        assert all(at_truth < loss(heads(near))["radial"] for near in scene.near_misses())


@pytest.mark.parametrize("name", ["paper", "label-free"])
def test_the_whole_loss_is_lowest_at_the_true_flow(scene, name):
    recipe = load_recipe(name, simulated_frames=1, loss={"self_sigma": 0, "self_trust": 0})

    def total(motion):
        terms = label_free_losses(estimate(motion, -motion), scene.observed, scene.extent, recipe)
        assert {"radial", "closure", "temporal", "photometric", "smoothness"} <= set(terms)
        return sum(getattr(recipe.loss, name) * term for name, term in terms.items())

    assert total(scene.truth) < min(map(total, scene.wrong_motions() + scene.near_misses()))


def test_the_temporal_and_photometric_terms_prefer_the_true_flow(scene):
    observed = scene.observed
    assert temporal(0 * scene.truth, observed.points) == pytest.approx(1, abs=1e-3)
    for term in (lambda m: temporal(m, observed.points), lambda m: photometric(m, *observed[2:])):
        assert term(scene.truth) < min(term(0 * scene.truth), term(-scene.truth))


def test_collapse_costs_and_real_motion_does_not(scene):
    assert collapse(scene.truth) == 0
    assert min(collapse(sign * cell_centres(FIELD)[None]) for sign in (-1, 1)) > 1
    rough = scene.truth + 0.01 * torch.randn(scene.truth.shape, generator=torch.Generator().manual_seed(0))
    assert smoothness(rough, scene.extent) > 3 * smoothness(scene.truth, scene.extent)


def test_empty_sectors_give_no_gradient(scene):
    sectors = Tessellation(LATTICE, scene.extent, PAPER_GRID)
    kept = torch.rand(1, 1, 8, 12, generator=torch.Generator().manual_seed(0)) < 0.5
    kept = sectors.broadcast(kept.float())
    bins = scene.observed.bins * kept
    out, back = (resized(factor * scene.truth, LATTICE).requires_grad_() for factor in (0.8, -0.9))
    terms = RadialLoss(bins, pyramid(bins, 1), scene.extent, RadialSettings())(estimate(out, back))
    (terms["radial"] + terms["closure"]).backward()
    for field in (out, back):
        assert not (field.grad * (1 - kept)).any()
        assert (field.grad * kept).count_nonzero() > kept.sum()


def test_a_window_without_events_costs_nothing():
    empty = to_sample(TrainingWindow(Events.empty(), SIZE, 1000), LOSS_GRID)
    motion, observed = (
        torch.full((1, 2, *FIELD), 0.01, requires_grad=True),
        Observations(*(f[None] for f in empty.target)),
    )
    terms = label_free_losses(estimate(motion, -motion), observed, torch.ones(1, 2), load_recipe("paper"))
    assert terms["radial"] == terms["closure"] == terms["temporal"] == 0
    sum(terms.values()).backward()
    assert motion.grad.isfinite().all()


def test_ring_weights_are_those_of_equation_11(scene):
    loss = scene.radial(decay=0.3)
    errors = loss.errors(scene.truth)[0, 0].numpy()
    occupied = Tessellation(LATTICE, scene.extent, PAPER_GRID).sums(scene.observed.bins.abs()).sum(1)[0].numpy() > 0
    weights = np.exp(-0.3 * np.arange(8))[:, None] * occupied
    assert loss(estimate(scene.truth))["radial"].item() == pytest.approx((weights * errors).sum() / weights.sum(), 1e-4)


def test_the_better_direction_counts_but_the_forward_flow_always_learns(scene):
    loss, truth = scene.radial(), scene.truth
    alone = loss(estimate(truth))["radial"]
    assert loss(estimate(truth, truth))["radial"] == pytest.approx(
        alone, rel=0.05
    )  # A wrong backward flow does no harm.
    gradients = []
    for reverse in (None, -truth):
        poor = (0.3 * truth).requires_grad_()
        loss(estimate(poor, reverse))["radial"].backward()
        gradients.append(poor.grad.norm())
    assert FORWARD_SHARE - 0.01 < gradients[1] / gradients[0] < 0.8


@pytest.mark.parametrize("kind", ["zoom", "turn"])
def test_the_four_flows_close_with_zoom_and_turn_in_their_own_heads(kind):
    extent = torch.tensor([[1.6, 1.2]])
    x, y = field_positions(FIELD, extent)[0]
    motion = 0.1 * torch.stack([x, y] if kind == "zoom" else [-y, x])[None] / extent[..., None, None]
    cycle = CycleHeads(8)(torch.zeros(1, 8, *FIELD), motion, extent)
    assert (motion + sum(cycle)).abs().max() < 1e-3
    own, other = cycle[:2] if kind == "zoom" else cycle[1::-1]
    assert own.norm() > 0.9 * motion.norm() > 5 * cycle.backward.norm() > 5 * other.norm()


def test_confidence_is_taught_for_motion_but_not_for_noise_or_flicker(scene):
    def confident_share(bins):
        return (coherence_margin(pyramid(bins, 2)[1], scene.truth) > 5 * MIN_MARGIN).float().mean()

    noise = torch.randn(scene.observed.bins.shape, generator=torch.Generator().manual_seed(0))
    assert confident_share(scene.observed.bins) > 0.7
    assert (
        max(confident_share(noise), confident_share(0.2 * noise + torch.linspace(0, 3, 9).cos()[:, None, None])) < 0.1
    )


@pytest.mark.parametrize("flips", [(True, False), (False, True), (True, True)])
def test_flipped_observations_are_those_of_the_flipped_motion(flips):
    scene, sign = KnownMotion(shift=(100, -65)), torch.tensor([-1.0 if flip else 1.0 for flip in flips])[:, None, None]
    mirrored = Observations(*(field[None] for field in flipped(scene.sample, LOSS_GRID, *flips).target))
    plain, turned = (
        label_free_losses(estimate(motion), observed, scene.extent, load_recipe("paper"))
        for motion, observed in ((scene.truth, scene.observed), (scene.truth * sign, mirrored))
    )
    assert all(turned[name].item() == pytest.approx(plain[name].item(), rel=0.02) for name in plain)
