"""Priors such as streaming gives: a window's previous estimate, after a small or a large change of the motion.

A network runs one iteration a visit, and no gradient flows between visits. So it must meet every kind of prior here.
"""

from __future__ import annotations

import torch
from torch import Generator, Tensor

from radflow_ros.training.networks.filters import cell_centres, resized, sample_bilinear

UNCHANGED = 0.45  # the chance that the motion has not changed
LEAST_CHANGE, MOST_CHANGE = 0.02, 0.5  # relative to the motion
KNOTS = {1: 0.0, 2: 0.25, 3: 0.65, 6: 0.85}  # The side of the noise's lattice, and the draw from which it is taken.


def disturbed(last: Tensor, generator: Generator) -> Tensor:
    """`last` is (batch, 2, rows, columns), in the units of `Estimate.motion`."""
    count, shape, device = len(last), last.shape[2:], last.device
    changes, failure, size, roughness, timing = torch.rand(5, count, 1, 1, 1, generator=generator, device=device)

    def normal(channels: int, side: int) -> Tensor:
        return torch.randn(count, channels, side, side, generator=generator, device=device)

    noise = torch.zeros_like(last)
    for side, least in KNOTS.items():
        noise = torch.where(roughness >= least, resized(normal(2, side), shape), noise)

    # The previous estimate, displaced, rescaled and with noise added.
    change = LEAST_CHANGE * (MOST_CHANGE / LEAST_CHANGE) ** size * (changes > UNCHANGED)
    positions = cell_centres(shape, device) + 0.08 * change * normal(2, 1) + last * (2 * timing - 1) * change.sqrt()
    prior = sample_bilinear(last, positions) * (change * normal(1, 1)).exp() + 0.03 * change * noise

    prior = torch.where(failure < 0.17, last.roll(1, 0), prior)  # another scene's motion
    prior = torch.where(failure < 0.145, -0.7 * last, prior)  # a reversal
    prior = torch.where(failure < 0.135, 0.025 * noise, prior)  # simply wrong
    return torch.where(failure < 0.11, 0, prior)  # a cold start
