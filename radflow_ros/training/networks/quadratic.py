"""Fits a quadratic flow field by least squares. It can represent any rotation of the camera, and any plane's motion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from radflow_ros.training.networks.layers import constants

TERMS = 6  # of a quadratic in x and y


class Quadratic(nn.Module):
    """It has no weights."""

    terms: Tensor
    term_pairs: Tensor
    ridge: Tensor

    def __init__(self, shape: tuple[int, int], ridge: Sequence[float]) -> None:
        """`ridge` regularises each term towards zero."""
        super().__init__()
        y, x = (2 * np.indices(shape).reshape(2, -1) + 1) / np.reshape(shape, (2, 1)) - 1
        self.shape, terms = shape, np.stack([np.ones_like(x), x, y, x * x - 1 / 3, x * y, y * y - 1 / 3])
        pairs = (terms[:, None] * terms).reshape(TERMS**2, -1).T / len(x)
        constants(self, terms=terms, term_pairs=pairs, ridge=np.diag([*ridge, *ridge]))

    def forward(self, matrix: Tensor, rhs: Tensor, trace_floor: float = 1e-4) -> Tensor:
        """Returns the coefficients (batch, channels of `rhs`, TERMS).

        `matrix` is each cell's (xx, xy, yy). `rhs` has the x rows of all right-hand sides, and then their y rows. The
        ridge is scaled by the mean trace plus `trace_floor`.
        """
        xx, xy, yy = (matrix.flatten(2) @ self.term_pairs).unflatten(2, (TERMS, TERMS)).unbind(dim=1)
        normal = torch.cat([torch.cat([xx, xy], dim=2), torch.cat([xy, yy], dim=2)], dim=1)
        normal = normal + self.ridge * (xx[:, :1, :1] + yy[:, :1, :1] + trace_floor)
        projected = (rhs.flatten(2) @ self.terms.T / self.terms.shape[1]).unflatten(1, (2, -1))
        rows = torch.cat([normal, projected.transpose(2, 3).flatten(1, 2)], dim=2)
        # Gaussian elimination, since torch.linalg.solve has no ONNX operator. A positive definite matrix needs no
        # pivoting. The solution appears in the rows of a negative identity, so there is no back substitution.
        rows = torch.cat([rows, -torch.eye(*rows.shape[1:], device=rows.device).expand_as(rows)], dim=1)
        for i in range(2 * TERMS):
            pivot = rows[:, i : i + 1]
            rows = rows - rows[:, :, i : i + 1] * (pivot / pivot[:, :, i : i + 1])
        return rows[:, 2 * TERMS :, 2 * TERMS :].unflatten(1, (2, TERMS)).transpose(2, 3).flatten(1, 2)

    def field(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self.terms).unflatten(2, self.shape)
