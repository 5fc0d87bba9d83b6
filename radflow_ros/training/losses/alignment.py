"""How well a motion lines a window's time bins up: the measure inside the radial loss."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.flow.grid import bin_times
from radflow_ros.training.data.samples import EVIDENCE
from radflow_ros.training.networks.filters import BLUR, cell_centres, filtered, halved, resized

BACKGROUND = 16  # cells
TAU, SHARE = map(torch.from_numpy, bin_times(EVIDENCE))
PATH = torch.stack([torch.ones_like(TAU), TAU, TAU * (TAU + 1)], dim=1)


@torch.no_grad()
def pyramid(bins: Tensor, scales: int) -> list[Tensor]:
    """Event rates, finest first. Without the blur, reading between cells would lower the noise, and be rewarded."""
    rates = bins / SHARE.to(bins.device)[:, None, None]
    # Flicker, and a sensor's leaning to one polarity, are smooth over the image and say nothing of motion.
    levels = [filtered(rates - resized(functional.avg_pool2d(rates, BACKGROUND), rates.shape[2:]), BLUR, BLUR)]
    for _ in range(scales - 1):
        levels.append(filtered(halved(levels[-1]), BLUR, BLUR))
    return levels


def energies(rates: Tensor, motion: Tensor, flow: Tensor | None = None) -> Tensor:
    """(batch, 2, rows, columns): (mean over bins of W)², and the mean over bins of W², where W is `rates` deblurred.

    With `flow`, the path curves so as to end at that velocity. Both are zero where it leaves the sensor.
    """
    batch, bins, rows, columns = rates.shape
    fields = [motion] if flow is None else [motion, flow - resized(motion, flow.shape[2:])]
    centres = cell_centres((rows, columns), rates.device).expand(batch, -1, -1, -1)
    terms = torch.stack([centres, *(resized(field, (rows, columns)) for field in fields)], dim=1)
    basis = 2 * PATH[:, : terms.shape[1]].to(rates.device)
    places = torch.bmm(basis.expand(batch, -1, -1), terms.permute(0, 1, 3, 4, 2).flatten(2)).view(-1, rows, columns, 2)
    warped = functional.grid_sample(rates.reshape(-1, 1, rows, columns), places, align_corners=False)
    warped, share = warped.view(batch, bins, -1), SHARE.to(rates.device).expand(batch, 1, -1)
    sums = torch.cat([torch.bmm(share, warped).square(), torch.bmm(share, warped * warped)], dim=1)
    inside = ((terms[:, 0] - terms[:, 1]).detach().abs() < 0.5).all(dim=1, keepdim=True)
    return sums.view(batch, 2, rows, columns) * inside


def coherence(sums: Tensor) -> Tensor:
    """Of `energies` summed over a region: 1 where all bins agree, about 0.2 for noise, 0 where there is nothing."""
    return sums[:, :1] / (sums[:, 1:] + 1e-3)
