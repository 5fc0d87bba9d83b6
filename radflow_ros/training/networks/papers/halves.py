"""What PWC-Net, IRR-PWC and RAFT share: the window's two halves stand in for two frames.

Flow is wanted at the window's end, so the newer half is the reference, and its match in the older lies at -motion / 2.

Unlike frames, the halves are smeared by the motion, and less than a cell of the features apart. A warm start mends
both: each bin is warped along the previous estimate, and the network finds only what is left.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from radflow_ros.flow.grid import AnyGrid, bin_times
from radflow_ros.training.networks.filters import BLUR, cell_centres, compensated, filtered
from radflow_ros.training.networks.interface import Inputs
from radflow_ros.training.networks.layers import constants
from radflow_ros.training.networks.papers.parts import normalised


class Halves(nn.Module):
    """Doubles the batch: all the newer halves, and then all the older ones. Both include the middle bin."""

    tau: Tensor
    share: Tensor

    def __init__(self, grid: AnyGrid, warm_start: bool) -> None:
        super().__init__()
        self.channels, self.warm_start = (grid.bins + 1) // 2, warm_start
        tau, share = bin_times(grid)
        constants(self, tau=tau[:, None, None, None], share=share[:, None, None])

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Also returns the motion that they were warped along, which is zero without a warm start."""
        voxel = normalised(filtered(inputs.voxel / self.share, BLUR, BLUR))
        voxel = compensated(voxel, inputs.prior, self.tau) if self.warm_start else voxel
        halves = torch.cat([voxel[:, -self.channels :], voxel[:, : self.channels]])
        return halves, inputs.prior if self.warm_start else torch.zeros_like(inputs.prior)


def match_positions(residual: Tensor) -> Tensor:
    """Where each cell was in the older half, given the motion that the warp has left."""
    return cell_centres(residual.shape[2:], residual.device) - residual / 2


def normalised_features(features: Tensor) -> tuple[Tensor, Tensor]:
    """The newer and the older half's features, centred and of about unit length.

    Without this, the cost volume takes thousands of steps to become useful.
    """
    features = features - features.mean(dim=(2, 3), keepdim=True)
    energy = features.square().sum(dim=1, keepdim=True)
    newer, older = (features / (energy + 0.1 * energy.mean(dim=(2, 3), keepdim=True) + 1e-6).sqrt()).chunk(2)
    return newer, older
