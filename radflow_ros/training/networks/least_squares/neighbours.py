"""Neighbour candidates: a cell may take the motion of a nearby cell, if that aligns its own events better.

Least squares blends the two sides of a motion boundary. Trying each neighbour's motion tells which side a cell is on.
Motion is in lattice cells a window.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import AnyGrid, bin_times
from radflow_ros.training.networks.filters import BLUR, filtered
from radflow_ros.training.networks.lattice import FIELD, LATTICE
from radflow_ros.training.networks.layers import constants, near_zero_head, softmax

OFFSETS = ((0, 2), (0, -2), (2, 0), (-2, 0), (4, 4), (4, -4), (-4, 4), (-4, -4))  # rows and columns to each neighbour
NEIGHBOURS = len(OFFSETS)
MAX_OFFSET = int(np.abs(OFFSETS).max())
MIN_DIFFERENCE = 1.0  # A candidate that differs less from the cell's own motion is ignored.
PATCH = LATTICE[0] // FIELD[0]  # lattice cells along the side of one cell of the field
PATCH_ENERGY_FLOOR = 0.2  # about the energy of one event in a patch
PADDED_COLUMNS = LATTICE[1] + 2 * PATCH


def neighbour_motions(motion: Tensor) -> tuple[Tensor, Tensor]:
    """The candidates (batch, 2, NEIGHBOURS, *FIELD), and the squared difference of each from the cell's own motion."""
    # ONNX Runtime is much faster at slicing than at gathering single numbers.
    padded, (rows, columns) = functional.pad(motion, (MAX_OFFSET,) * 4, mode="replicate"), FIELD
    starts = np.add(OFFSETS, MAX_OFFSET).tolist()
    candidates = torch.stack([padded[..., i : i + rows, j : j + columns] for i, j in starts], dim=2)
    x, y = (candidates - motion[:, :, None]).unbind(dim=1)
    return candidates, x * x + y * y


class CandidateScores(nn.Module):
    """How much better than the cell's own motion each candidate aligns the cell's patch. It has no weights."""

    tau: Tensor
    corners: Tensor
    patch: Tensor

    def __init__(self, grid: AnyGrid) -> None:
        super().__init__()
        down, across = np.indices((PATCH, PATCH)).reshape(2, -1, 1)
        constants(
            self,
            tau=bin_times(grid)[0][:, None, None, None],
            corners=PATCH * (np.indices(FIELD)[::-1, None, None] + 1) + 0.5,
            patch=down * PADDED_COLUMNS + across,
        )

    def forward(self, unwarped: Tensor, motion: Tensor, global_motion: Tensor) -> Tensor:
        """`unwarped` is (batch, bins, *LATTICE), and each bin's patch is shifted by a whole number of cells.

        Each candidate gets two scores: over all bins, and over the newer half. The global motion's two come last.
        """
        candidates, difference = neighbour_motions(motion)
        candidates = torch.cat([candidates, global_motion[:, :, None]], dim=2)
        difference = torch.cat([difference, (global_motion - motion).square().sum(dim=1, keepdim=True)], dim=1)
        x, y = (self.corners + torch.cat([motion[:, :, None], candidates], dim=2)[:, :, None] * self.tau).unbind(dim=1)
        corners = y.clamp(0, LATTICE[0] + PATCH).floor() * PADDED_COLUMNS + x.clamp(0, LATTICE[1] + PATCH).floor()
        indices = corners.flatten(2)[:, :, None] + self.patch
        padded = functional.pad(unwarped, (PATCH,) * 4).flatten(2)
        patches = padded.gather(2, indices.flatten(2).long()).reshape(indices.shape)
        scores = []
        for bins in (patches, patches[:, patches.shape[1] // 2 :]):
            energy = (bins.square().sum(dim=(1, 2)) + PATCH_ENERGY_FLOOR) * bins.shape[1]
            coherence = (bins.sum(dim=1).square().sum(dim=1) / energy).unflatten(1, (-1, *FIELD))
            scores.append((coherence[:, 1:] - coherence[:, :1]) * (difference > MIN_DIFFERENCE**2))
        return torch.cat([*(score[:, :-1] for score in scores), *(score[:, -1:] for score in scores)], dim=1)


class Candidates(NamedTuple):
    motions: Tensor  # (batch, 2, NEIGHBOURS, *FIELD)
    scores: Tensor  # (batch, 4, NEIGHBOURS, *FIELD): the two scores, and then the two blurred
    mask: Tensor  # added to the logits: very negative for a candidate that is ignored
    features: Tensor  # for the U-Net


def neighbour_candidates(scores: Tensor, motion: Tensor) -> Candidates:
    motions, difference = neighbour_motions(motion)
    scores = 8 * torch.cat([scores, filtered(scores, BLUR, BLUR)], dim=1)
    features = torch.cat([scores, 2 * difference / (difference + 9)], dim=1)
    return Candidates(
        motions, scores.unflatten(1, (4, NEIGHBOURS)), -20.0 * (difference <= MIN_DIFFERENCE**2), features
    )


class Selection(nn.Module):
    """A soft choice between the cell's own motion and its neighbour candidates."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.head = near_zero_head(inputs, NEIGHBOURS + 5)

    def forward(self, features: Tensor, candidates: Candidates, motion: Tensor) -> Tensor:
        own_logit, biases, score_gains = (2 * self.head(features)).split([1, NEIGHBOURS, 4], dim=1)
        logits = biases + ((score_gains + 1.2)[:, :, None] * candidates.scores).sum(dim=1) + candidates.mask
        weights = softmax(torch.cat([own_logit + 2.5, logits], dim=1))
        return weights[:, :1] * motion + (weights[:, None, 1:] * candidates.motions).sum(dim=2)
