"""Trains sigma and confidence without ground truth. The targets come from how well the motion aligns the events."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.training.losses.alignment import coherence, energies
from radflow_ros.training.losses.common import event_weights, magnitude, sigma_loss
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.interface import Estimate
from radflow_ros.training.networks.lattice import FIELD

SUPPORT = 7  # the side of a neighbourhood, in cells of FIELD
# These constants are tuned, not derived. Speeds and errors are in PITCH.
MIN_MARGIN = 0.004  # times the speed. Noise and flicker seldom reach this margin.
ERROR_FLOOR = 0.12
CONFIDENT_ERROR, UNCONFIDENT_ERROR = 0.06, 0.4  # times the speed


@torch.no_grad()
def coherence_margin(rates: Tensor, motion: Tensor) -> Tensor:
    """On FIELD: how much better the motion aligns the events around each cell than zero or double the motion does.

    It is small for noise, which no motion aligns, and for flicker, which every motion aligns.
    """
    sums = torch.cat([functional.adaptive_avg_pool2d(energies(rates, factor * motion), FIELD) for factor in (1, 0, 2)])
    own, still, double = coherence(functional.avg_pool2d(sums, SUPPORT, 1, SUPPORT // 2)).chunk(3)
    return own - torch.maximum(still, double)


def pseudo_label_losses(estimate: Estimate, rates: Tensor, extent: Tensor) -> dict[str, Tensor]:
    motion, logit = (resized(field, FIELD) for field in (estimate.motion, estimate.confidence_logit))
    speed, motion = magnitude(motion.detach(), extent), motion.detach()
    is_confident = coherence_margin(rates, motion) > MIN_MARGIN * speed.clamp(min=1)
    local_mean = functional.avg_pool2d(motion, SUPPORT, 1, SUPPORT // 2, count_include_pad=False)
    relative_error = torch.where(is_confident, CONFIDENT_ERROR, UNCONFIDENT_ERROR)
    error = ERROR_FLOOR + magnitude(motion - local_mean, extent) / 2 + speed * relative_error
    weight = event_weights(functional.adaptive_avg_pool2d(rates[:, -3:].abs().mean(dim=1, keepdim=True), FIELD))
    terms = {
        # Computed at sigma's own resolution. After downsampling, opposite errors within a cell would cancel.
        "self_sigma": resized(sigma_loss(estimate.log_sigma, resized(error, estimate.log_sigma.shape[2:])), FIELD),
        "self_trust": functional.binary_cross_entropy_with_logits(logit, is_confident.float(), reduction="none"),
    }
    return {name: (term * weight).mean(dim=(1, 2, 3)) for name, term in terms.items()}
