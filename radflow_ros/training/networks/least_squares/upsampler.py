"""Learned upsampling: each quarter of a cell may take the flow of a neighbouring cell, or the whole image's."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.lattice import FIELD
from radflow_ros.training.networks.least_squares.tables import FINE, NEIGHBOURS


class Upsampler(nn.Module):
    """Has no weights: the network's head gives them for each cell. Where they are zero, this is bilinear."""

    def forward(self, flow: Tensor, log_sigma: Tensor, to_whole: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        shares, doubts = weights.split([weights.shape[1] - 4, 4], dim=1)
        padded, (rows, columns) = functional.pad(flow, (1,) * 4, mode="replicate"), FIELD
        others = [padded.narrow(2, 1 + i, rows).narrow(3, 1 + j, columns) - flow for i, j in NEIGHBOURS] + [to_whole]
        steps = [
            other[:, :, None] * share[:, None]
            for other, share in zip(others, shares.tanh().split(4, dim=1), strict=True)
        ]
        detail = torch.cat([sum(steps[1:], steps[0]).flatten(1, 2), doubts], dim=1)
        fine = resized(torch.cat([flow, log_sigma], dim=1), FINE) + functional.pixel_shuffle(detail, 2)
        return fine[:, :2], fine[:, 2:]
