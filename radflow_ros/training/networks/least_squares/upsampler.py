"""Learned upsampling by 2: each quarter of a cell may move towards an adjacent cell's flow, or the global motion."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.lattice import FIELD

OUTPUT_SHAPE = (2 * FIELD[0], 2 * FIELD[1])
ADJACENT = ((0, -1), (0, 1), (-1, 0), (1, 0))  # offsets in rows and columns
MASK_CHANNELS = 4 * (len(ADJACENT) + 2)  # for each quarter: the adjacent cells, the global motion, and log sigma


def upsampled(flow: Tensor, log_sigma: Tensor, to_global: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """`to_global` is the step to the global motion. Where the network's `mask` is zero, this is bilinear upsampling."""
    weights, sigma_offsets = mask.split([MASK_CHANNELS - 4, 4], dim=1)
    padded, (rows, columns) = functional.pad(flow, (1,) * 4, mode="replicate"), FIELD
    steps = [padded.narrow(2, 1 + i, rows).narrow(3, 1 + j, columns) - flow for i, j in ADJACENT] + [to_global]
    parts = [
        step[:, :, None] * weight[:, None] for step, weight in zip(steps, weights.tanh().split(4, dim=1), strict=True)
    ]
    detail = torch.cat([sum(parts[1:], parts[0]).flatten(1, 2), sigma_offsets], dim=1)
    fine = resized(torch.cat([flow, log_sigma], dim=1), OUTPUT_SHAPE) + functional.pixel_shuffle(detail, 2)
    return fine[:, :2], fine[:, 2:]
