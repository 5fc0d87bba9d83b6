"""How far an estimate is from the labels."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.flow.lattice import PITCH
from radflow_ros.training.networks.estimate import Estimate
from radflow_ros.training.networks.filters import resized

EMPTY_WEIGHT = 0.03  # of a place without new events, against the mean
POWER = 0.6  # Below 1, so that hopeless places do not drown the precision of the others.


def lengths(field: Tensor, extent: Tensor) -> Tensor:
    """Of vectors in the sensor's sides, in units of PITCH: about 2 px at 346×260."""
    return ((field * (extent[:, :, None, None] / PITCH)).square().sum(dim=1, keepdim=True) + 1e-4).sqrt()


def supervised_losses(
    estimate: Estimate, motion: Tensor, flow: Tensor, weight: Tensor, extent: Tensor
) -> dict[str, Tensor]:
    """The terms by name, each with one value a sample. The labels are those of `Sample`."""
    estimate = Estimate(*(resized(field, flow.shape[2:]) for field in estimate))
    weight = weight / (weight.mean(dim=(2, 3), keepdim=True) + 0.01) + EMPTY_WEIGHT
    error, log_sigma = lengths(estimate.flow - flow, extent), estimate.log_sigma - torch.tensor(PITCH).log()
    right = (error < 0.5 * lengths(flow, extent)).float()
    terms = {
        "motion": (lengths(estimate.motion - motion, extent) + 0.05) ** POWER,
        "flow": (error + 0.05) ** POWER,
        "sigma": error.detach() * (-log_sigma).exp() + log_sigma,  # least where sigma is the mean error
        "trust": functional.binary_cross_entropy_with_logits(estimate.trust, right, reduction="none"),
    }
    return {name: (term * weight).mean(dim=(1, 2, 3)) for name, term in terms.items()}
