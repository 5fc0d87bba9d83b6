"""The radial loss's scaling, rotation and backward heads, which only label-free training uses."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH
from radflow_ros.training.networks.estimate import Cycle
from radflow_ros.training.networks.layers import quiet_head
from radflow_ros.training.networks.polar import Tessellation, field_places, quarter_turn


class CycleHeads(nn.Module):
    """The network's features tell of steps, not of the motion itself. So each head corrects its part of that motion."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.corrections = quiet_head(inputs, 4)

    def forward(self, features: Tensor, motion: Tensor, extent: Tensor) -> Cycle:
        shape, sides = motion.shape[2:], extent[:, :, None, None]
        sectors, outwards = Tessellation(shape, extent), functional.normalize(field_places(shape, extent), dim=1)
        radial, angular, rest = (PITCH * self.corrections(features)).split([1, 1, 2], dim=1)
        left, parts = -motion.detach() * sides, []
        for axis, correction in ((outwards, radial), (quarter_turn(outwards), angular)):
            mean = axis * sectors.spread(sectors.means((left * axis).sum(dim=1, keepdim=True)))
            parts.append(mean + axis * sectors.spread(sectors.means(correction)))
            left = left - mean
        return Cycle(*(part / sides for part in (*parts, left + rest)))
