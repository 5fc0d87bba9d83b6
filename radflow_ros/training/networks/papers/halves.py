"""What PWC-Net, IRR-PWC and RAFT share: the window's two halves stand in for two frames.

Flow is wanted at the window's end, so the newer half is the reference, and its match in the older lies at -motion / 2.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from radflow_ros.flow.grid import AnyGrid, bin_times
from radflow_ros.training.networks.filters import BLUR, cell_centres, filtered
from radflow_ros.training.networks.layers import constants
from radflow_ros.training.networks.papers.parts import normalised


class Halves(nn.Module):
    """Doubles the batch: all the newer halves, and then all the older ones. Both include the middle bin."""

    share: Tensor

    def __init__(self, grid: AnyGrid) -> None:
        super().__init__()
        self.channels = (grid.bins + 1) // 2
        constants(self, share=bin_times(grid)[1][:, None, None])

    def forward(self, voxel: Tensor) -> Tensor:
        voxel = normalised(filtered(voxel / self.share, BLUR, BLUR))
        return torch.cat([voxel[:, -self.channels :], voxel[:, : self.channels]])


def match_positions(motion: Tensor) -> Tensor:
    """Where each cell was in the older half."""
    return cell_centres(motion.shape[2:], motion.device) - motion / 2


def normalised_features(features: Tensor) -> tuple[Tensor, Tensor]:
    """The newer and the older half's features, centred and of about unit length.

    Without this, the cost volume takes thousands of steps to become useful.
    """
    features = features - features.mean(dim=(2, 3), keepdim=True)
    energy = features.square().sum(dim=1, keepdim=True)
    newer, older = (features / (energy + 0.1 * energy.mean(dim=(2, 3), keepdim=True) + 1e-6).sqrt()).chunk(2)
    return newer, older
