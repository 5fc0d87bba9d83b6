"""What every network takes and returns. `flow/model/file.py` describes the same for the exported graph.

Flow is a displacement over one window. Its x is a fraction of the sensor's width, and its y of the height.
"""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from radflow_ros.training.networks.lattice import FIELD


class Inputs(NamedTuple):
    voxel: Tensor  # (batch, *the grid's shape)
    prior: Tensor  # (batch, 2, *the network's `field`): the previous iteration's `motion`
    extent: Tensor  # (batch, 2): the sensor's width and height, in r_max
    moments: Tensor | None = None  # the output of the network's `warp`, if `flow/warp.py` has already computed it


class Cycle(NamedTuple):
    """The paper's three backward flows, in the units of `motion`. The cycle is closed when they sum to -`motion`."""

    scaling: Tensor  # radial, one value a sector
    rotation: Tensor  # angular, one value a sector
    backward: Tensor  # the remainder


class Estimate(NamedTuple):
    """Fields of shape (batch, channels, rows, columns) that cover the sensor evenly.

    `flow` and `log_sigma` may have a higher resolution than the others.
    """

    motion: Tensor  # the constant velocity that best aligns the window's events
    flow: Tensor  # the velocity at the window's end
    log_sigma: Tensor  # the log of the flow's expected endpoint error, in r_max
    confidence_logit: Tensor  # the log odds that this error is under half of the true speed
    intermediates: tuple[Tensor, ...] = ()  # the motion at each earlier level or iteration, for the loss
    cycle: Cycle | None = None  # only while training with four heads


class Network(nn.Module):
    """`forward(Inputs) -> Estimate`. Heads that only training needs go under the attribute `cycle`.

    Attribute names are the keys of users' checkpoints, so renaming one needs a step in `upgrades.py`.
    """

    inputs: tuple[str, ...] = ("voxel",)  # the fields of `Inputs` that it uses
    # The exponent of the endpoint error in the supervised loss. Below 1, large errors count less, but a network that
    # starts at zero flow may stay there.
    ERROR_POWER: ClassVar[float] = 1.0
    field: tuple[int, int] = FIELD  # the prior's rows and columns
