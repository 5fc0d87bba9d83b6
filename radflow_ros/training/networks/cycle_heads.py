"""The radial loss's scaling, rotation and backward heads, which only label-free training uses."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from radflow_ros.flow.grid import PITCH
from radflow_ros.training.networks.interface import Cycle
from radflow_ros.training.networks.layers import near_zero_head
from radflow_ros.training.networks.polar import PAPER_GRID, Tessellation, field_positions, quarter_turn


class CycleHeads(nn.Module):
    """Splits the reversed motion into a radial part, an angular part and a remainder, and corrects each.

    The heads cannot regress their flows directly, since the features describe only the residual after warping.
    """

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.corrections = near_zero_head(inputs, 4)

    def forward(self, features: Tensor, motion: Tensor, extent: Tensor) -> Cycle:
        shape, sides = motion.shape[2:], extent[:, :, None, None]
        sectors = Tessellation(shape, extent, PAPER_GRID)
        outwards = functional.normalize(field_positions(shape, extent), dim=1)
        radial, angular, backward = (PITCH * self.corrections(features)).split([1, 1, 2], dim=1)
        remainder, parts = -motion.detach() * sides, []
        for axis, correction in ((outwards, radial), (quarter_turn(outwards), angular)):
            mean = axis * sectors.broadcast(sectors.means((remainder * axis).sum(dim=1, keepdim=True)))
            parts.append(mean + axis * sectors.broadcast(sectors.means(correction)))
            remainder = remainder - mean
        return Cycle(*(part / sides for part in (*parts, remainder + backward)))
