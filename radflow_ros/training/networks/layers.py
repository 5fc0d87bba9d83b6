"""Building blocks that the networks share."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn


class MixedPrecision(nn.Module):
    """Marks a part that may run in 16 bits, in training and in the FP16 model. Coordinates and solvers need 32."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner
        self.dtype: torch.dtype | None = None  # The trainer sets it. None is FP32.

    def forward(self, images: Tensor, *others: Tensor) -> Any:
        if self.dtype is None and not self.training:
            return self.inner(images, *others)
        with torch.autocast(images.device.type, self.dtype, enabled=self.dtype is not None):
            images = images.to(self.dtype or images.dtype, memory_format=torch.channels_last)
            results = self.inner(images, *others)
        if isinstance(results, Tensor):
            return results.float().contiguous()
        return tuple(result.float().contiguous() for result in results)


def constants(module: nn.Module, dtype: torch.dtype = torch.float32, /, **tables: Any) -> None:
    """Registers buffers that move to the module's device with it, but are not saved in checkpoints."""
    for name, table in tables.items():
        module.register_buffer(name, torch.as_tensor(table, dtype=dtype).contiguous(), persistent=False)


def channels(width: float, *full: int) -> list[int]:
    """Scales the channel counts of the full-size network by `width`, to multiples of 8."""
    return [count if width == 1 else max(8, 8 * round(width * count / 8)) for count in full]


def convolution(
    inputs: int, outputs: int, side: int = 3, stride: int = 1, dilation: int = 1, leak: float = 0.0
) -> nn.Sequential:
    """A convolution and its ReLU."""
    layer = nn.Conv2d(inputs, outputs, side, stride, dilation * (side // 2), dilation)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True))


def near_zero_head(inputs: int, outputs: int, side: int = 1) -> nn.Conv2d:
    """An output layer whose first weights are near zero."""
    layer = nn.Conv2d(inputs, outputs, side, padding=side // 2)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=1e-3)
    return layer


def softmax(logits: Tensor) -> Tensor:
    """Over the channels. ONNX Runtime's own Softmax transposes the image first, and takes three times as long."""
    powers = (logits - logits.detach().amax(dim=1, keepdim=True)).exp()
    return powers / powers.sum(dim=1, keepdim=True)
