"""The radial-consistency paper's loss, its Eq 10 to 12. docs/method.md says where we depart from it."""

from __future__ import annotations

import torch
from torch import Tensor

from radflow_ros.flow.grid import Grid
from radflow_ros.training.losses.alignment import coherence, energies
from radflow_ros.training.losses.common import magnitude
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.interface import Estimate
from radflow_ros.training.networks.polar import Tessellation
from radflow_ros.training.recipe import RadialSettings

# Only the forward flow is exported, so its error always has this weight, even where the backward flows do better.
FORWARD_SHARE = 0.5
BACKWARD_PENALTY = 0.1  # the weight of the backward head's magnitude, relative to the closure's residual


class RadialLoss:
    """For one batch. `levels` are the `pyramid` of `bins`."""

    def __init__(self, bins: Tensor, levels: list[Tensor], extent: Tensor, settings: RadialSettings) -> None:
        grid = Grid(settings.rings, settings.sectors)
        self._levels, self._extent = levels, extent
        self._sectors = [Tessellation(level.shape[2:], extent, grid) for level in levels]
        occupied = self._sectors[0].sums(bins.abs().sum(dim=1, keepdim=True)) > 0
        weights = occupied * (-settings.decay * torch.arange(grid.rings, device=bins.device)).exp()[:, None]
        self._weights = weights / (weights.sum(dim=(1, 2, 3), keepdim=True) + 1e-6)

    def __call__(self, estimate: Estimate) -> dict[str, Tensor]:
        errors, terms = self.errors(estimate.motion, estimate.flow), {}
        if cycle := estimate.cycle:
            reverse = cycle.scaling + cycle.rotation + cycle.backward
            better = torch.minimum(errors, self.errors(reverse, backwards=True))
            errors = FORWARD_SHARE * errors + (1 - FORWARD_SHARE) * better
            gap, backward = (magnitude(field, self._extent) for field in (estimate.motion + reverse, cycle.backward))
            residual = resized(gap + BACKWARD_PENALTY * backward, self._levels[-1].shape[2:])
            terms["closure"] = self._weighted(self._sectors[-1].means(residual))
        return {"radial": self._weighted(errors), **terms}

    def errors(self, motion: Tensor, flow: Tensor | None = None, backwards: bool = False) -> Tensor:
        """Each sector's ε, averaged over the scales. Reversing time also inverts polarity, but ε ignores the sign."""
        errors = [
            1 - coherence(sectors.sums(energies(level.flip(1) if backwards else level, motion, flow)))
            for level, sectors in zip(self._levels, self._sectors, strict=True)
        ]
        return torch.stack(errors).mean(dim=0)

    def _weighted(self, errors: Tensor) -> Tensor:
        return (self._weights * errors).sum(dim=(1, 2, 3))
