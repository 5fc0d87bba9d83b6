"""How well a motion aligns a window's time bins. The radial loss and the pseudo-labels are built on this."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.flow.grid import bin_times
from radflow_ros.training.data.samples import LOSS_GRID
from radflow_ros.training.networks.filters import BLUR, cell_centres, downsampled, filtered, resized

HIGH_PASS = 16  # cells. Anything smoother than this is removed.
TAU, SHARE = (times.tolist() for times in bin_times(LOSS_GRID))
PATH = [[1, tau, tau * (tau + 1)] for tau in TAU]  # position, velocity, acceleration


@torch.no_grad()
def pyramid(bins: Tensor, scales: int) -> list[Tensor]:
    """Blurred event rates, finest first. Without the blur, the loss would reward interpolation for removing noise."""
    rates = bins / bins.new_tensor(SHARE)[:, None, None]
    # Flicker and a sensor's polarity bias are smooth over the image, and say nothing about motion.
    levels = [filtered(rates - resized(functional.avg_pool2d(rates, HIGH_PASS), rates.shape[2:]), BLUR, BLUR)]
    for _ in range(scales - 1):
        levels.append(filtered(downsampled(levels[-1]), BLUR, BLUR))
    return levels


def energies(rates: Tensor, motion: Tensor, flow: Tensor | None = None) -> Tensor:
    """(batch, 2, rows, columns): (mean over bins of W)², and the mean over bins of W², where W is the warped `rates`.

    With `flow`, the warp accelerates so as to end at that velocity. Both are zero where the path leaves the sensor.
    """
    batch, bins, rows, columns = rates.shape
    fields = [motion] if flow is None else [motion, flow - resized(motion, flow.shape[2:])]
    centres = cell_centres((rows, columns), rates.device).expand(batch, -1, -1, -1)
    terms = torch.stack([centres, *(resized(field, (rows, columns)) for field in fields)], dim=1)
    basis = 2 * rates.new_tensor(PATH)[:, : terms.shape[1]]
    positions = torch.bmm(basis.expand(batch, -1, -1), terms.permute(0, 1, 3, 4, 2).flatten(2)).view(
        -1, rows, columns, 2
    )
    warped = functional.grid_sample(rates.reshape(-1, 1, rows, columns), positions, align_corners=False)
    warped, share = warped.view(batch, bins, -1), rates.new_tensor(SHARE).expand(batch, 1, -1)
    sums = torch.cat([torch.bmm(share, warped).square(), torch.bmm(share, warped * warped)], dim=1)
    inside = ((terms[:, 0] - terms[:, 1]).detach().abs() < 0.5).all(dim=1, keepdim=True)
    return sums.view(batch, 2, rows, columns) * inside


def coherence(sums: Tensor) -> Tensor:
    """From `energies` summed over a region: 1 if all bins agree, about 0.2 for noise, and 0 without events."""
    return sums[:, :1] / (sums[:, 1:] + 1e-3)
