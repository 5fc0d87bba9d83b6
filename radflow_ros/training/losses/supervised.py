"""How far an estimate is from the labels."""

from __future__ import annotations

import math

from torch import Tensor
from torch.nn import functional

from radflow_ros.flow.grid import PITCH
from radflow_ros.training.data.samples import Labels
from radflow_ros.training.networks.estimate import Estimate
from radflow_ros.training.networks.filters import read

EMPTY_WEIGHT = 0.03  # of a place without new events, against the mean
SURPRISE = 12  # Past this many sigmas an error pulls no harder, or one window could upset a run.
EARLIER = 0.5  # the weight of a level or an iteration, against the next


def lengths(field: Tensor, extent: Tensor) -> Tensor:
    """Of vectors in the sensor's sides, in units of PITCH: about 2 px at 346×260."""
    return ((field * (extent[:, :, None, None] / PITCH)).square().sum(dim=1, keepdim=True) + 1e-4).sqrt()


def place_weights(activity: Tensor) -> Tensor:
    return activity / (activity.mean(dim=(2, 3), keepdim=True) + 0.01) + EMPTY_WEIGHT


def sigma_misfit(log_sigma: Tensor, error: Tensor) -> Tensor:
    """Least where sigma is the mean of `error`, which is in PITCH."""
    log_sigma = log_sigma - math.log(PITCH)
    excess = error.detach().log() - log_sigma
    capped = excess.clamp(max=math.log(SURPRISE))
    return capped.exp() + SURPRISE * (excess - capped) + log_sigma


def at_labels(estimate: Estimate, labels: Labels) -> list[Tensor]:
    """Its flow, log_sigma and trust."""
    return [read(field, labels.places) for field in estimate[1:4]]


def supervised_losses(estimate: Estimate, labels: Labels, extent: Tensor, power: float = 1.0) -> dict[str, Tensor]:
    weight = place_weights(labels.weight) * labels.known
    flow, log_sigma, trust = at_labels(estimate, labels)
    error = lengths(flow - labels.flow, extent)
    right = (error < 0.5 * lengths(labels.flow, extent)).float()
    misses = [
        EARLIER**age * (lengths(read(motion, labels.places) - labels.motion, extent) + 0.05) ** power
        for age, motion in enumerate([estimate.motion, *reversed(estimate.drafts)])
    ]
    terms = {
        "motion": sum(misses[1:], misses[0]),
        "flow": (error + 0.05) ** power,
        "sigma": sigma_misfit(log_sigma, error),
        "trust": functional.binary_cross_entropy_with_logits(trust, right, reduction="none"),
    }
    return {name: (term * weight).mean(dim=(1, 2, 3)) for name, term in terms.items()}
