"""A cell may take over the motion of a neighbour, where that lines its events up better."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import AnyGrid, bin_times
from radflow_ros.training.networks.filters import BLUR, filtered
from radflow_ros.training.networks.lattice import FIELD, LATTICE
from radflow_ros.training.networks.layers import constants, quiet_head, softmax
from radflow_ros.training.networks.least_squares.tables import DISTINCT, FAINT, PATCH, RIVALS

COUNT = len(RIVALS)
STRIDE = LATTICE[1] + 2 * PATCH  # of a padded row
REACH = int(np.abs(RIVALS).max())


def rival_motions(motion: Tensor) -> tuple[Tensor, Tensor]:
    """Of a motion in lattice cells: (batch, 2, COUNT, *FIELD), and the square of each one's distance from it."""
    # Slices, since ONNX Runtime gathers single numbers slowly.
    padded, (rows, columns) = functional.pad(motion, (REACH,) * 4, mode="replicate"), FIELD
    rivals = torch.stack([padded[..., i : i + rows, j : j + columns] for i, j in np.add(RIVALS, REACH).tolist()], dim=2)
    x, y = (rivals - motion[:, :, None]).unbind(dim=1)
    return rivals, x * x + y * y


class Leads(nn.Module):
    """Has no weights."""

    tau: Tensor
    corners: Tensor
    patch: Tensor

    def __init__(self, grid: AnyGrid) -> None:
        super().__init__()
        down, across = np.indices((PATCH, PATCH)).reshape(2, -1, 1)
        tables = {
            "tau": bin_times(grid)[0][:, None, None, None],
            "corners": PATCH * (np.indices(FIELD)[::-1, None, None] + 1) + 0.5,
            "patch": down * STRIDE + across,
        }
        constants(self, **tables)

    def forward(self, straight: Tensor, motion: Tensor, backdrop: Tensor) -> Tensor:
        """`straight` is (batch, bins, *LATTICE). Each patch is read at the whole cell nearest to its path."""
        rivals, apart = rival_motions(motion)
        rivals = torch.cat([rivals, backdrop[:, :, None]], dim=2)
        apart = torch.cat([apart, (backdrop - motion).square().sum(dim=1, keepdim=True)], dim=1)
        x, y = (self.corners + torch.cat([motion[:, :, None], rivals], dim=2)[:, :, None] * self.tau).unbind(dim=1)
        corners = y.clamp(0, LATTICE[0] + PATCH).floor() * STRIDE + x.clamp(0, LATTICE[1] + PATCH).floor()
        places = corners.flatten(2)[:, :, None] + self.patch
        padded = functional.pad(straight, (PATCH,) * 4).flatten(2)
        patches = padded.gather(2, places.flatten(2).long()).reshape(places.shape)
        leads = []
        for bins in (patches, patches[:, patches.shape[1] // 2 :]):
            total = (bins.square().sum(dim=(1, 2)) + FAINT) * bins.shape[1]
            scores = (bins.sum(dim=1).square().sum(dim=1) / total).unflatten(1, (-1, *FIELD))
            leads.append((scores[:, 1:] - scores[:, :1]) * (apart > DISTINCT**2))
        return torch.cat([*(lead[:, :-1] for lead in leads), *(lead[:, -1:] for lead in leads)], dim=1)


class Standings(NamedTuple):
    rivals: Tensor  # their motions
    merits: Tensor  # (batch, 4, COUNT, *FIELD): both leads, in the cell and around it
    barred: Tensor  # far below 0 for a rival that was not tried
    features: Tensor


class Contest(nn.Module):
    FEATURES = 5 * COUNT

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.head = quiet_head(inputs, COUNT + 5)

    def standings(self, leads: Tensor, motion: Tensor) -> Standings:
        rivals, apart = rival_motions(motion)
        merits = 8 * torch.cat([leads, filtered(leads, BLUR, BLUR)], dim=1)
        features = torch.cat([merits, 2 * apart / (apart + 9)], dim=1)
        return Standings(rivals, merits.unflatten(1, (4, COUNT)), -20.0 * (apart <= DISTINCT**2), features)

    def forward(self, head: Tensor, standings: Standings, motion: Tensor) -> Tensor:
        """The blend of the cell's refined `motion` and its rivals, by the output of `self.head`."""
        own, favour, gains = (2 * head).split([1, COUNT, 4], dim=1)
        odds = favour + ((gains + 1.2)[:, :, None] * standings.merits).sum(dim=1) + standings.barred
        shares = softmax(torch.cat([own + 2.5, odds], dim=1))
        return shares[:, :1] * motion + (shares[:, None, 1:] * standings.rivals).sum(dim=2)
