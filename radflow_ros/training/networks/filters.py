"""Filtering and resampling of images of shape (batch, channels, rows, columns)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

BLUR = (0.25, 0.5, 0.25)
ANTI_ALIAS = (0.125, 0.375, 0.375, 0.125)


def filtered(images: Tensor, down: Sequence[float], across: Sequence[float], stride: int = 1) -> Tensor:
    """Applies a separable filter to each channel, with zero padding."""
    channels = images.shape[1]
    taps = torch.tensor([[[[a * b for b in across] for a in down]]] * channels, device=images.device)
    return functional.conv2d(images, taps, stride=stride, padding=1, groups=channels)


def downsampled(images: Tensor) -> Tensor:
    """To half the resolution."""
    return filtered(images, ANTI_ALIAS, ANTI_ALIAS, stride=2)


def resized(images: Tensor, shape: Sequence[int]) -> Tensor:
    return functional.interpolate(images, size=tuple(shape), mode="bilinear", align_corners=False)


def sample_bilinear(images: Tensor, positions: Tensor, padding: str = "border") -> Tensor:
    """`positions` are (batch, 2, rows, columns), in the coordinates of `cell_centres`."""
    return functional.grid_sample(images, 2 * positions.permute(0, 2, 3, 1), padding_mode=padding, align_corners=False)


def cell_centres(shape: Sequence[int], device: torch.device | None = None) -> Tensor:
    """(2, rows, columns): x and y of each cell. The image spans -0.5 to 0.5 in both."""
    y, x = torch.meshgrid([(torch.arange(side, device=device) + 0.5) / side - 0.5 for side in shape], indexing="ij")
    return torch.stack([x, y])


def compensated(bins: Tensor, motion: Tensor, tau: Tensor) -> Tensor:
    """Reads each bin where each cell was at that bin's time. `tau` is (bins, 1, 1, 1)."""
    shape = bins.shape[2:]
    # Scaled and laid out for `grid_sample` now, while there is one field and not one for each bin.
    centres, motion = (
        (2 * field).movedim(-3, -1).contiguous() for field in (cell_centres(shape, bins.device), resized(motion, shape))
    )
    paths = torch.addcmul(centres, motion[:, None], tau).flatten(0, 1)
    return functional.grid_sample(bins.flatten(0, 1)[:, None], paths, align_corners=False).reshape(bins.shape)
