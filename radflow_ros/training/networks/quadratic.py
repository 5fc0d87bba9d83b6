"""The least-squares quadratic field."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from radflow_ros.flow.lattice import RIDGE, TERMS, quadratic_terms


class Quadratic(nn.Module):
    """Has no weights."""

    terms: Tensor
    term_pairs: Tensor
    ridge: Tensor

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape, terms = shape, torch.from_numpy(quadratic_terms(shape))
        self.register_buffer("terms", terms, persistent=False)
        self.register_buffer("term_pairs", (terms[:, None] * terms).flatten(0, 1).T / terms.shape[1], persistent=False)
        self.register_buffer("ridge", torch.tensor(RIDGE).repeat(2).diag(), persistent=False)

    def forward(self, matrix: Tensor, sides: Tensor, least: float = 1e-4) -> Tensor:
        """(batch, sides, TERMS) from each cell's (xx, xy, yy), and its x rows then its y rows of right-hand sides.

        `least` is added to the mean trace, by which the ridge is scaled.
        """
        xx, xy, yy = (matrix.flatten(2) @ self.term_pairs).unflatten(2, (TERMS, TERMS)).unbind(dim=1)
        normal = torch.cat([torch.cat([xx, xy], dim=2), torch.cat([xy, yy], dim=2)], dim=1)
        normal = normal + self.ridge * (xx[:, :1, :1] + yy[:, :1, :1] + least)
        moments = (sides.flatten(2) @ self.terms.T / self.terms.shape[1]).unflatten(1, (2, -1))
        rows = torch.cat([normal, moments.transpose(2, 3).flatten(1, 2)], dim=2)
        # Gauss-Jordan, since ONNX has no solver. The matrix is positive definite, so needs no pivoting.
        for i, unit in enumerate(torch.eye(2 * TERMS, device=rows.device)[:, :, None]):
            pivot = rows[:, i : i + 1]
            rows = rows - (rows[:, :, i : i + 1] - unit) * (pivot / pivot[:, :, i : i + 1])
        return rows[:, :, 2 * TERMS :].unflatten(1, (2, TERMS)).transpose(2, 3).flatten(1, 2)

    def field(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self.terms).unflatten(2, self.shape)
