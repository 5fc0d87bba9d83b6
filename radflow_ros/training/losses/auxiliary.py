"""The label-free terms other than the radial one: temporal, photometric, smoothness and collapse."""

from __future__ import annotations

import torch
from torch import Tensor

from radflow_ros.training.losses.common import magnitude
from radflow_ros.training.networks.filters import BLUR, cell_centres, filtered, resized, sample_bilinear

TIME_IMAGE = (64, 80)  # rows and columns
# A real zoom has far less divergence in a window than this. Collapse to a line has 1, and to a point 2.
MAX_DIVERGENCE = 0.5


def temporal(motion: Tensor, points: Tensor) -> Tensor:
    """Zhu et al.'s squared mean timestamp of warped events, for each polarity, at both ends. Zero flow scores 1."""
    positions, tau, polarity = points[:, :2], points[:, 2], points[:, 3]
    velocity = sample_bilinear(motion, positions[:, :, None])[:, :, 0]
    ends = [(positions + velocity * (end - tau)[:, None], 1 - (end - tau).abs()) for end in (-1, 0)]
    moved = torch.add(*(_squared_mean_time(there, nearness, polarity) for there, nearness in ends))
    return moved / (torch.add(*(_squared_mean_time(positions, nearness, polarity) for _, nearness in ends)) + 1e-6)


def _squared_mean_time(positions: Tensor, time: Tensor, polarity: Tensor) -> Tensor:
    """Averaged over the cells that hold events: a plain sum would be least with all of them in one cell."""
    rows, columns = TIME_IMAGE
    x, y = ((positions[:, axis] + 0.5) * side - 0.5 for axis, side in enumerate((columns, rows)))
    corners = torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]], device=positions.device)[:, :, None]
    column, row = x.detach().floor()[:, None] + corners[0], y.detach().floor()[:, None] + corners[1]
    inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows) & (polarity[:, None] != 0)
    weight = (1 - (x[:, None] - column).abs()) * (1 - (y[:, None] - row).abs()) * inside
    cell = torch.where(inside, ((polarity[:, None] > 0) * rows + row) * columns + column, 0).long().flatten(1)
    empty = positions.new_zeros(len(positions), 2 * rows * columns)
    count, total = (empty.scatter_add(1, cell, part.flatten(1)) for part in (weight, weight * time[:, None]))
    occupied = count / (count + 0.5)
    return (occupied * (total / (count + 1e-3)).square()).sum(dim=1) / (occupied.sum(dim=1) + 1e-6)


def photometric(motion: Tensor, frames: Tensor, frame_times: Tensor) -> Tensor:
    """The Charbonnier difference of two grey frames, read along the motion. It is constant without frames."""
    shape = frames.shape[2:]
    frames = filtered(frames - frames.mean(dim=(2, 3), keepdim=True), BLUR, BLUR)  # Exposure changes between frames.
    path = cell_centres(shape, motion.device) + resized(motion, shape)[:, None] * frame_times[:, :, None, None, None]
    seen = sample_bilinear(frames.flatten(0, 1)[:, None], path.flatten(0, 1)).view(frames.shape)
    inside = (path.detach().abs() < 0.5).flatten(1, 2).all(dim=1)
    difference = ((seen[:, 1] - seen[:, 0]).square() + 1e-4).sqrt()
    return (difference * inside).sum(dim=(1, 2)) / inside.sum(dim=(1, 2)).clamp(min=1)


def _differences(field: Tensor) -> tuple[Tensor, Tensor]:
    """The derivatives in x and in y, with the sensor's width and height as the units."""
    across, down = field[..., :-1, 1:] - field[..., :-1, :-1], field[..., 1:, :-1] - field[..., :-1, :-1]
    return across * field.shape[3], down * field.shape[2]


def smoothness(motion: Tensor, extent: Tensor) -> Tensor:
    """The Charbonnier length of the differences between cells, in PITCH. Affine motion costs nothing."""
    across, down = (part - part.mean(dim=(2, 3), keepdim=True) for part in _differences(motion))
    return (magnitude(across / motion.shape[3], extent) + magnitude(down / motion.shape[2], extent)).mean(dim=(1, 2, 3))


def collapse(motion: Tensor) -> Tensor:
    """Squeezing events together makes any window look sharp, so large divergence of either sign is penalised."""
    across, down = _differences(motion)
    return ((across[:, 0] + down[:, 1]).abs() - MAX_DIVERGENCE).relu().mean(dim=(1, 2))
