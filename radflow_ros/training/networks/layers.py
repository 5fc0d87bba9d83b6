"""Trained parts that the networks share."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from radflow_ros.flow.grid import PITCH
from radflow_ros.training.networks.estimate import Estimate
from radflow_ros.training.networks.filters import resized

UNIT = 0.02  # a typical motion, in the sensor's sides a window


class Reduced(nn.Module):
    """A part that may run in 16 bits, in training and in the FP16 model. Coordinates and solving need 32."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner
        self.mixed: torch.dtype | None = None

    def forward(self, images: Tensor, *others: Tensor) -> Any:
        if self.mixed is None and not self.training:
            return self.inner(images, *others)
        with torch.autocast(images.device.type, self.mixed, enabled=self.mixed is not None):
            images = images.to(self.mixed or images.dtype, memory_format=torch.channels_last)
            results = self.inner(images, *others)
        if isinstance(results, Tensor):
            return results.float().contiguous()
        return tuple(result.float().contiguous() for result in results)


def constants(module: nn.Module, **tables: Any) -> None:
    """Buffers that follow the module to its device, and that checkpoints leave out."""
    for name, table in tables.items():
        module.register_buffer(name, torch.as_tensor(table, dtype=torch.float32).contiguous(), persistent=False)


def channels(width: float, *full: int) -> list[int]:
    """Numbers of channels at a width other than the published 1."""
    return [count if width == 1 else max(8, 8 * round(width * count / 8)) for count in full]


def convolution(
    inputs: int, outputs: int, side: int = 3, stride: int = 1, dilation: int = 1, leak: float = 0.0
) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, side, stride, dilation * (side // 2), dilation)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True))


def quiet_head(inputs: int, outputs: int, side: int = 1) -> nn.Conv2d:
    """A last layer that starts near zero."""
    layer = nn.Conv2d(inputs, outputs, side, padding=side // 2)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=1e-3)
    return layer


def softmax(odds: Tensor) -> Tensor:
    """Over the channels. ONNX Runtime's own transposes the image to do that, and takes three times as long."""
    powers = (odds - odds.detach().amax(dim=1, keepdim=True)).exp()
    return powers / powers.sum(dim=1, keepdim=True)


class ConvGru(nn.Module):
    """`gates` has twice the hidden state's channels. Both read that state, followed by the input."""

    def __init__(self, gates: nn.Module, candidate: nn.Module) -> None:
        super().__init__()
        self.gates, self.candidate = gates, candidate

    def forward(self, hidden: Tensor, seen: Tensor) -> Tensor:
        gates, count = self.gates(torch.cat([hidden, seen], dim=1)).sigmoid(), hidden.shape[1]
        update, reset = gates[:, :count], gates[:, count:]
        return hidden + update * (self.candidate(torch.cat([reset * hidden, seen], dim=1)).tanh() - hidden)


class Verdict(nn.Module):
    """What the estimator needs, and the published networks do not give: the end's velocity, sigma and trust."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.inner = nn.Sequential(convolution(inputs, 16, 1), quiet_head(16, 4))

    def forward(self, features: Tensor) -> Tensor:
        return 4 * self.inner(features)  # Log odds must travel several units, and a short run has few steps.

    @staticmethod
    def estimate(motion: Tensor, verdict: Tensor, drafts: list[Tensor]) -> Estimate:
        """`verdict` is this module's output, on any field that covers the sensor evenly."""
        bend, log_sigma, trust = resized(verdict, motion.shape[2:]).split([2, 1, 1], dim=1)
        return Estimate(motion, motion + UNIT / 16 * bend, log_sigma + math.log(PITCH), trust, tuple(drafts))
