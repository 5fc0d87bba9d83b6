"""All the terms that need no labels. The costly ones are skipped if their weight is zero."""

from __future__ import annotations

from torch import Tensor

from radflow_ros.training.data.samples import Observations
from radflow_ros.training.losses.alignment import pyramid
from radflow_ros.training.losses.auxiliary import collapse, photometric, smoothness, temporal
from radflow_ros.training.losses.common import magnitude
from radflow_ros.training.losses.pseudo_labels import pseudo_label_losses
from radflow_ros.training.losses.radial import RadialLoss
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.interface import Estimate
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.recipe import Recipe


def label_free_losses(estimate: Estimate, observed: Observations, extent: Tensor, recipe: Recipe) -> dict[str, Tensor]:
    weights, motion = recipe.loss, estimate.motion
    levels, field = pyramid(observed.bins, max(recipe.radial.scales, 2)), resized(motion, FIELD)
    terms = {
        "smoothness": smoothness(field, extent),
        "collapse": collapse(field),
        "steadiness": magnitude(estimate.flow - resized(motion, estimate.flow.shape[2:]), extent).mean(dim=(1, 2, 3)),
    }
    if weights.radial or weights.closure:
        terms |= RadialLoss(observed.bins, levels[: recipe.radial.scales], extent, recipe.radial)(estimate)
    if weights.temporal:
        terms["temporal"] = temporal(motion, observed.points)
    if weights.photometric and (recipe.recordings or recipe.simulated_frames):
        terms["photometric"] = photometric(motion, observed.frames, observed.frame_times)
    if weights.self_sigma or weights.self_trust:
        terms |= pseudo_label_losses(estimate, levels[1], extent)
    return terms
