"""The loss terms that compare an estimate with ground truth."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional

from radflow_ros.training.data.samples import Labels
from radflow_ros.training.losses.common import event_weights, magnitude, sigma_loss
from radflow_ros.training.networks.filters import sample_bilinear
from radflow_ros.training.networks.interface import Estimate

SEQUENCE_DECAY = 0.5  # Each earlier level or iteration has this weight relative to the next, like RAFT's gamma.


def at_labels(estimate: Estimate, labels: Labels) -> list[Tensor]:
    """The estimate's flow, log sigma and confidence logit, at the labels' positions."""
    return [sample_bilinear(field, labels.positions) for field in estimate[1:4]]


def supervised_losses(estimate: Estimate, labels: Labels, extent: Tensor, power: float = 1.0) -> dict[str, Tensor]:
    weight = event_weights(labels.weight) * labels.known
    flow, log_sigma, logit = at_labels(estimate, labels)
    error = magnitude(flow - labels.flow, extent)
    is_right = (error < 0.5 * magnitude(labels.flow, extent)).float()
    motions = [sample_bilinear(motion, labels.positions) for motion in (estimate.motion, *estimate.intermediates[::-1])]
    motion_errors = [
        SEQUENCE_DECAY**age * (magnitude(motion - labels.motion, extent) + 0.05) ** power
        for age, motion in enumerate(motions)
    ]
    # A model's labels share its errors, so they would teach it to be too sure.
    exact = labels.exact[:, None, None, None]
    terms = {
        "motion": sum(motion_errors[1:], motion_errors[0]),
        "flow": (error + 0.05) ** power,
        "sigma": exact * sigma_loss(log_sigma, error),
        "trust": exact * functional.binary_cross_entropy_with_logits(logit, is_right, reduction="none"),
    }
    return {name: (term * weight).mean(dim=(1, 2, 3)) for name, term in terms.items()}
