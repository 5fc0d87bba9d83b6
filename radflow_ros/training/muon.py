"""Muon (Jordan et al., 2024): momentum whose matrix is orthogonalised, so that every direction learns at one rate.

torch.optim.Muon takes no convolution's weights, and always computes in BF16, which most CPUs lack.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 5
RMS = 0.2  # of an update, as is usual for AdamW's. The two can then share a learning rate.


def is_hidden_matrix(name: str, weight: Tensor) -> bool:
    """Muon is for wide layers. The rows of an output layer have unrelated scales."""
    is_layer = name.endswith(".weight") and not name.endswith("head.weight")
    return is_layer and len(weight) >= 8 and weight.numel() >= 32 * len(weight)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Brings the singular values of each of (count, rows, columns) near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x, (a, b, c) = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12), NEWTON_SCHULZ
    x = x if x.is_cpu else x.bfloat16()
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


def updates(directions: list[Tensor]) -> list[Tensor]:
    """Layers of one shape are orthogonalised together."""
    alike, found = defaultdict(list), list(directions)
    for index, direction in enumerate(directions):
        alike[tuple(direction.shape)].append(index)
    for shape, indices in alike.items():
        matrices = orthogonalised(torch.stack([directions[index].flatten(1) for index in indices]))
        for index, matrix in zip(indices, matrices * (RMS * math.sqrt(max(matrices.shape[1:]))), strict=True):
            found[index] = matrix.reshape(shape)
    return found


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[nn.Parameter], weight_decay: float, compiled: Callable[..., Any]) -> None:
        """`compiled` wraps the function that does nearly all the work."""
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})
        self._updates = compiled(updates)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        pairs = [(weight, weight.grad) for weight in group["params"] if weight.grad is not None]
        directions = []
        for weight, gradient in pairs:
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            directions.append(gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM))  # Nesterov's
        for (weight, _), update in zip(pairs, self._updates(directions), strict=True):
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
