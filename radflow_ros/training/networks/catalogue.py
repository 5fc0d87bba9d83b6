"""Networks by name."""

from __future__ import annotations

from dataclasses import dataclass, field

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import Grid
from radflow_ros.training.networks.deblur_net import DeblurNet

NETWORKS = {"default": DeblurNet}


@dataclass(frozen=True)
class Architecture:
    """All that is needed, besides the weights, to build a network again."""

    name: str = "default"
    width: float = 1.0
    grid: Grid = field(default_factory=Grid)

    def __post_init__(self) -> None:
        if self.name not in NETWORKS:
            raise RadflowError(f"there is no network {self.name!r}: choose from {', '.join(NETWORKS)}")

    def build(self) -> DeblurNet:
        return NETWORKS[self.name](self.grid, self.width)
