"""Fixed linear steps on (batch, channels, rows, columns). Images are zero beyond their borders."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radflow_ros.flow.grid import AnyGrid, bin_times

BLUR = (0.25, 0.5, 0.25)
HALVE = (0.125, 0.375, 0.375, 0.125)


def filtered(images: Tensor, down: Sequence[float], across: Sequence[float], stride: int = 1) -> Tensor:
    channels = images.shape[1]
    taps = torch.tensor([[[[a * b for b in across] for a in down]]] * channels, device=images.device)
    return functional.conv2d(images, taps, stride=stride, padding=1, groups=channels)


def halved(images: Tensor) -> Tensor:
    return filtered(images, HALVE, HALVE, stride=2)


def resized(images: Tensor, shape: Sequence[int]) -> Tensor:
    return functional.interpolate(images, size=tuple(shape), mode="bilinear", align_corners=False)


def read(images: Tensor, places: Tensor, beyond: str = "border") -> Tensor:
    """Bilinearly, at `places` (batch, 2, rows, columns) in the units of `cell_centres`."""
    return functional.grid_sample(images, 2 * places.permute(0, 2, 3, 1), padding_mode=beyond, align_corners=False)


def cell_centres(shape: Sequence[int], device: torch.device | None = None) -> Tensor:
    """(2, rows, columns): x and y from the image's centre, in its sides."""
    y, x = np.meshgrid(*[(np.arange(side, dtype="f") + 0.5) / side - 0.5 for side in shape], indexing="ij")
    return torch.tensor(np.stack([x, y]), device=device)


def levelled(voxel: Tensor) -> Tensor:
    """About as large for any sensor and any contrast, and without outliers."""
    level = (voxel.square().mean(dim=(1, 2, 3), keepdim=True) + 1e-6).sqrt()
    return 4 * functional.softsign(voxel / (3 * level))


def motion_filters(count: int, grid: AnyGrid) -> Tensor:
    """First weights that each cancel one direction of motion: a slope over space plus one over time, in both signs.

    From Kaiming's alone, a short run never leaves zero flow.
    """
    tau, share = map(torch.from_numpy, bin_times(grid))
    blur, slope = torch.tensor(BLUR), torch.tensor([-0.5, 0, 0.5])
    angle = (torch.arange(count) // 2 * (4 * math.pi / count))[:, None, None, None]
    over_space = share[:, None, None] * (angle.cos() * slope[:, None] * blur + angle.sin() * blur[:, None] * slope)
    over_time = (12 * share * (tau + 0.5))[:, None, None] * blur[:, None] * blur
    return (over_space + over_time) * (1 - 2 * (torch.arange(count) % 2))[:, None, None, None]
