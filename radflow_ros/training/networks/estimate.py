"""What a round of any network returns."""

from typing import NamedTuple

from torch import Tensor


class Estimate(NamedTuple):
    """Fields of (batch, channels, rows, columns) that cover the sensor evenly. Times are in windows."""

    motion: Tensor  # x and y, in the sensor's width and height: the straight path that lines the window's events up
    flow: Tensor  # likewise: the velocity at the window's end
    log_sigma: Tensor  # the flow's expected endpoint error, in r_max
    trust: Tensor  # the log odds that the flow's error is under half of the true speed
