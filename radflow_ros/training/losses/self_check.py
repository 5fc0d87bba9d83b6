"""Targets for sigma and confidence without labels: how much better does a motion fit than its rivals?"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.training.losses.alignment import coherence, energies
from radflow_ros.training.losses.supervised import lengths, place_weights, sigma_misfit
from radflow_ros.training.networks.estimate import Estimate
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.lattice import FIELD

SUPPORT = 7  # cells of FIELD
# Speeds and errors are in PITCH. These constants are tuned, not derived.
DECISIVE = 0.004  # for each PITCH of motion: a lead in coherence that noise and flicker seldom reach
LEAST_ERROR, SURE_ERROR, UNSURE_ERROR = 0.12, 0.06, 0.4  # the last two as shares of the speed


@torch.no_grad()
def lead(rates: Tensor, motion: Tensor) -> Tensor:
    """On FIELD: the coherence around each cell, less that of no motion or of twice the motion, whichever is higher.

    Noise fits no motion, and flicker fits them all.
    """
    sums = torch.cat([functional.adaptive_avg_pool2d(energies(rates, factor * motion), FIELD) for factor in (1, 0, 2)])
    own, still, double = coherence(functional.avg_pool2d(sums, SUPPORT, 1, SUPPORT // 2)).chunk(3)
    return own - torch.maximum(still, double)


def self_check_losses(estimate: Estimate, rates: Tensor, extent: Tensor) -> dict[str, Tensor]:
    motion, trust = (resized(field, FIELD) for field in (estimate.motion, estimate.trust))
    speed, motion = lengths(motion.detach(), extent), motion.detach()
    sure = lead(rates, motion) > DECISIVE * speed.clamp(min=1)
    uneven = lengths(motion - functional.avg_pool2d(motion, SUPPORT, 1, SUPPORT // 2, count_include_pad=False), extent)
    error = LEAST_ERROR + uneven / 2 + speed * torch.where(sure, SURE_ERROR, UNSURE_ERROR)
    weight = place_weights(functional.adaptive_avg_pool2d(rates[:, -3:].abs().mean(dim=1, keepdim=True), FIELD))
    terms = {
        # Judged before it is shrunk, or the quarters of a cell could part at no cost.
        "self_sigma": resized(sigma_misfit(estimate.log_sigma, resized(error, estimate.log_sigma.shape[2:])), FIELD),
        "self_trust": functional.binary_cross_entropy_with_logits(trust, sure.float(), reduction="none"),
    }
    return {name: (term * weight).mean(dim=(1, 2, 3)) for name, term in terms.items()}
