"""All the terms that need no labels. One with a weight of zero is not computed."""

from __future__ import annotations

from torch import Tensor

from radflow_ros.training.data.samples import Evidence
from radflow_ros.training.losses.alignment import pyramid
from radflow_ros.training.losses.auxiliary import collapse, photometric, smoothness, temporal
from radflow_ros.training.losses.radial import RadialLoss
from radflow_ros.training.losses.self_check import self_check_losses
from radflow_ros.training.losses.supervised import lengths
from radflow_ros.training.networks.estimate import Estimate
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.recipe import Recipe


def label_free_losses(estimate: Estimate, evidence: Evidence, extent: Tensor, recipe: Recipe) -> dict[str, Tensor]:
    weights, motion = recipe.loss, estimate.motion
    levels, field = pyramid(evidence.bins, max(recipe.radial.scales, 2)), resized(motion, FIELD)
    terms = {
        "smoothness": smoothness(field, extent),
        "collapse": collapse(field),
        "steadiness": lengths(estimate.flow - resized(motion, estimate.flow.shape[2:]), extent).mean(dim=(1, 2, 3)),
    }
    if weights.radial or weights.closure:
        terms |= RadialLoss(evidence.bins, levels[: recipe.radial.scales], extent, recipe.radial)(estimate)
    if weights.temporal:
        terms["temporal"] = temporal(motion, evidence.points)
    if weights.photometric and evidence.frame_times.diff().any():
        terms["photometric"] = photometric(motion, evidence.frames, evidence.frame_times)
    if weights.self_sigma or weights.self_trust:
        terms |= self_check_losses(estimate, levels[1], extent)
    return terms
