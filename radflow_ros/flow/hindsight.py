"""Sigma, with what earlier windows know.

From one window, the network cannot tell speeding up from vibration, and so adds the same doubt everywhere. How the
motion has changed since an earlier window shows whether the bend that it gave is right.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np

from radflow_ros.flow.fit import Fit, weighted_quantiles
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.window import moved_along

AGES = (0.2, 0.4, 1.5)  # in windows, from middle to middle: the least, the best and the most that serves
SHORTEST = 0.65  # of this window. While windows still grow, the earlier ones saw too little to judge by.
STEP = 0.05  # windows between the motions that are kept
FLOOR = 0.3  # This quantile of sigma is taken for the doubt that all places share.
# Fitted on simulated rooms and streets: how much of that doubt is dropped, and how much of the bend's miss replaces it.
DROPPED, ADDED = 0.75, 0.85


class Past(NamedTuple):
    middle_ns: int
    end_ns: int
    velocity: Floats  # the window's motion, in sensor sides a ns


class History:
    def __init__(self) -> None:
        self._kept: deque[Past] = deque(maxlen=round(AGES[-1] / STEP))

    def clear(self) -> None:
        self._kept.clear()

    def add(self, fit: Fit) -> Past | None:
        """Returns the earlier window to set this one against."""
        if fit.fields is None:
            self.clear()
            return None
        middle_ns = fit.end_ns - fit.span_ns // 2
        peers = (past for past in self._kept if 2 * (past.end_ns - past.middle_ns) > SHORTEST * fit.span_ns)
        ages = ((past, (middle_ns - past.middle_ns) / fit.span_ns) for past in peers)
        misses = [(abs(age - AGES[1]), past) for past, age in ages if AGES[0] < age < AGES[-1]]
        if not self._kept or fit.end_ns - self._kept[-1].end_ns > STEP * fit.span_ns:
            self._kept.append(Past(middle_ns, fit.end_ns, fit.fields.motion / np.float32(fit.span_ns)))
        return min(misses, key=lambda pair: pair[0])[1] if misses else None


def sigma_in_hindsight(fit: Fit, past: Past | None, extent: Floats) -> Floats:
    """Of a fit with fields. As the model's: (1, rows, columns), in r_max a window."""
    fields, span_ns = fit.fields, fit.span_ns
    assert fields is not None
    if past is None or fit.weight is None:
        return fields.sigma
    earlier = moved_along(past.velocity * np.float32(span_ns), fields.motion * ((fit.end_ns - past.end_ns) / span_ns))
    age = (fit.end_ns - span_ns // 2 - past.middle_ns) / span_ns
    x, y = ((fields.motion - earlier) / (2 * age) - fields.bend) * extent[:, None, None]
    (miss,) = weighted_quantiles(np.sqrt(x * x + y * y), fit.weight, 0.5)
    (floor,) = weighted_quantiles(fields.coarse_sigma, fit.weight, FLOOR)
    own = fields.sigma - DROPPED * np.minimum(fields.sigma, floor)
    return np.sqrt(own * own + (ADDED * miss) ** 2)
