"""Shifted-window attention over the sectors of a log-polar grid, with the empty ones masked."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from radflow_ros.training.networks.layers import constants

SPAN = 7  # cells along each side of an attention window
HEAD_WIDTH = 32
MASKED = -1e4  # added to a score, this gives zero weight and still fits in FP16


class WindowAttention(nn.Module):
    """Windows wrap in θ. With so few sectors, masking all pairs costs less than padding and cutting into windows."""

    offsets: Tensor
    window_mask: Tensor
    mask_but_self: Tensor

    def __init__(self, width: int, shape: Sequence[int], shift: int) -> None:
        super().__init__()
        self.heads = next(count for count in range(max(width // HEAD_WIDTH, 1), 0, -1) if width % count == 0)
        self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.bias = nn.Parameter(nn.init.trunc_normal_(torch.empty(self.heads, (2 * SPAN - 1) ** 2), std=0.02))
        cells = torch.cartesian_prod(torch.arange(shape[0]) + shift, (torch.arange(shape[1]) + shift) % shape[1])
        window, within = cells // SPAN, cells % SPAN
        down, across = (within[:, None] - within + SPAN - 1).unbind(dim=2)
        constants(self, torch.int64, offsets=(down * (2 * SPAN - 1) + across).flatten())
        constants(self, window_mask=MASKED * (window[:, None] != window).any(dim=2))
        constants(self, mask_but_self=MASKED * (1 - torch.eye(len(cells))))

    def forward(self, tokens: Tensor, empty: Tensor) -> Tensor:
        """`tokens` are (batch, cells, width). A cell whose `empty` (batch, cells) is 1 is hidden from the others."""
        parts = self.project(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = parts[0], parts[1], parts[2]
        bias = self.bias.index_select(1, self.offsets).unflatten(1, self.window_mask.shape) + self.window_mask
        scores = query * key.shape[3] ** -0.5 @ key.transpose(2, 3) + bias + empty[:, None, None] * self.mask_but_self
        return self.mix((scores.softmax(dim=3) @ value).transpose(1, 2).flatten(2))


class SwinBlock(nn.Module):
    def __init__(self, inputs: int, width: int, shape: Sequence[int], shift: int) -> None:
        super().__init__()
        self.widen = nn.Identity() if inputs == width else nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, width))
        self.norm, self.attend = nn.LayerNorm(width), WindowAttention(width, shape, shift)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor, empty: Tensor) -> Tensor:
        tokens = self.widen(tokens)
        tokens = tokens + self.attend(self.norm(tokens), empty)
        return tokens + self.mlp(tokens)


class Swin(nn.Module):
    """Its stages widen, but do not merge cells."""

    def __init__(self, inputs: int, widths: Sequence[int], depths: Sequence[int], shape: Sequence[int]) -> None:
        super().__init__()
        each = [inputs, *(width for width, depth in zip(widths, depths, strict=True) for _ in range(depth))]
        self.blocks = nn.ModuleList(
            SwinBlock(each[i], each[i + 1], shape, i % 2 * (SPAN // 2)) for i in range(sum(depths))
        )
        self.norm = nn.LayerNorm(each[-1])
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)
        for block in self.blocks:
            # This layer has no skip connection, so it must preserve the signal's variance.
            if isinstance(block.widen, nn.Sequential):
                nn.init.kaiming_normal_(block.widen.get_parameter("1.weight"), nonlinearity="linear")

    def forward(self, images: Tensor, empty: Tensor) -> Tensor:
        """Both are (batch, channels, rings, sectors)."""
        tokens, empty = images.flatten(2).transpose(1, 2), empty.flatten(1)
        for block in self.blocks:
            tokens = block(tokens, empty)
        return self.norm(tokens).transpose(1, 2).unflatten(2, images.shape[2:])
