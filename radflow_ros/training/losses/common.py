"""What the supervised and the label-free losses share."""

from __future__ import annotations

import math

from torch import Tensor

from radflow_ros.flow.grid import PITCH

EMPTY_WEIGHT = 0.03  # the weight of a cell without recent events, where an average cell has 1
OUTLIER_SIGMAS = 12  # Past this error the sigma loss's gradient stops growing, or one window could upset a run.


def magnitude(field: Tensor, extent: Tensor) -> Tensor:
    """The length of each flow vector in units of PITCH, about 2 px at 346×260. It is smooth at zero."""
    return ((field * (extent[:, :, None, None] / PITCH)).square().sum(dim=1, keepdim=True) + 1e-4).sqrt()


def event_weights(activity: Tensor) -> Tensor:
    """Each cell's weight in a loss, from its number of recent events."""
    return activity / (activity.mean(dim=(2, 3), keepdim=True) + 0.01) + EMPTY_WEIGHT


def sigma_loss(log_sigma: Tensor, error: Tensor) -> Tensor:
    """The Laplace negative log-likelihood. It is least where sigma is the mean of `error`, which is in PITCH."""
    log_sigma = log_sigma - math.log(PITCH)
    excess = error.detach().log() - log_sigma
    capped = excess.clamp(max=math.log(OUTLIER_SIGMAS))
    return capped.exp() + OUTLIER_SIGMAS * (excess - capped) + log_sigma
