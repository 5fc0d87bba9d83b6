"""Flow and sigma, with what earlier windows know.

From one window, the network cannot tell speeding up from vibration. So it gives a cautious bend, the step from the
window's mean motion to its last velocity, and adds the same doubt everywhere. How the motion has changed since
earlier windows shows by how much that bend missed.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Size
from radflow_ros.flow.fit import Fit, weighted_quantiles
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.flow.window import moved_along

# Ages of the two earlier windows, in windows from middle to middle: the least, the best and the most that serves.
NEAR, FAR = (0.2, 0.4, 1.5), (0.7, 1.0, 2.0)
SHORTEST = 0.65  # of this window. While windows still grow, the earlier ones saw too little to judge by.
STEP = 0.05  # windows between the motions that are kept
FLOOR = 0.3  # This quantile of sigma is taken for the doubt that all places share.
# Fitted on simulation: how much of that doubt is dropped, and how much of the bend's miss replaces it;
DROPPED, ADDED = 0.7, 0.8
MEMORY = 0.5  # over how many windows that miss is averaged;
UNAIDED = 1.25  # and the factor on sigma without an earlier window, as after a start or a jolt.
REACH = 5.0  # cells. Only a miss that so wide a neighbourhood shares is made good,
LARGEST = 0.25  # and only up to about this share of the motion: more is a jolt, or an earlier window that was wrong.


class Past(NamedTuple):
    middle_ns: int
    end_ns: int
    velocity: Floats  # the window's motion, in sensor sides a ns


class Hindsight:
    def __init__(self, size: Size) -> None:
        self._to_r_max = extent(size)[:, None, None]
        self._kept: deque[Past] = deque(maxlen=round(FAR[-1] / STEP))
        self.clear()

    def clear(self) -> None:
        self._kept.clear()
        self._usual: tuple[int, float] | None = None  # a window's end, and the recent misses' mean in r_max a ns

    def review(self, fit: Fit) -> Fit:
        """The same fit with a better flow and sigma. Give it each of a stream's fits, in order."""
        fields, to_r_max = fit.fields, self._to_r_max
        if fields is None or fit.weight is None:
            self.clear()
            return fit
        misses = [_miss(fit, past) * to_r_max for past in self._peers(fit)]
        if not self._kept or fit.end_ns - self._kept[-1].end_ns > STEP * fit.span_ns:
            self._kept.append(Past(fit.end_ns - fit.span_ns // 2, fit.end_ns, fields.motion / np.float32(fit.span_ns)))
        if not misses:
            usual = self._usual[1] * fit.span_ns if self._usual else 0
            sigma = np.sqrt(np.square(UNAIDED * fields.sigma) + (ADDED * usual) ** 2)
            return replace(fit, fields=replace(fields, sigma=sigma))
        (near, *far), flow = misses, fields.flow
        (typical,) = weighted_quantiles(np.sqrt(_square(near)), fit.weight, 0.5)
        (floor,) = weighted_quantiles(fields.coarse_sigma, fit.weight, FLOOR)
        own = fields.sigma - DROPPED * np.minimum(fields.sigma, floor)
        sigma = np.sqrt(own * own + (ADDED * self._usual_miss(fit, typical)) ** 2)
        if far:
            weight = np.sqrt(fit.weight, dtype=np.float32) / np.square(1 + _square(near) / (4 * typical**2 + 1e-12))
            step = _lasting_part(near, far[0], fields.bend * to_r_max, fields.motion * to_r_max, weight) / to_r_max
            flow = flow + np.array([cv2.resize(part, flow.shape[:0:-1]) for part in step])
        return replace(fit, fields=replace(fields, flow=flow, sigma=sigma))

    def _peers(self, fit: Fit) -> Iterator[Past]:
        """The earlier windows to set this one against: none, the near one, or that and the far one."""
        middle_ns = fit.end_ns - fit.span_ns // 2
        peers = (past for past in self._kept if 2 * (past.end_ns - past.middle_ns) > SHORTEST * fit.span_ns)
        aged = [((middle_ns - past.middle_ns) / fit.span_ns, past) for past in peers]
        for least, best, most in (NEAR, FAR):
            if serving := [(abs(age - best), past) for age, past in aged if least < age < most]:
                yield min(serving, key=lambda pair: pair[0])[1]

    def _usual_miss(self, fit: Fit, miss: float) -> float:
        """Both are in r_max a window. Vibration lasts, though one window may miss by little."""
        if self._usual:
            end_ns, usual = self._usual
            miss += (usual * fit.span_ns - miss) * math.exp(-abs(fit.end_ns - end_ns) / (MEMORY * fit.span_ns))
        self._usual = fit.end_ns, miss / fit.span_ns
        return miss


def _miss(fit: Fit, past: Past) -> Floats:
    """The bend that an even change of speed since the earlier window would give, less the network's."""
    fields, span_ns = fit.fields, fit.span_ns
    assert fields is not None
    earlier = moved_along(past.velocity * np.float32(span_ns), fields.motion * ((fit.end_ns - past.end_ns) / span_ns))
    age = (fit.end_ns - span_ns // 2 - past.middle_ns) / span_ns
    return (fields.motion - earlier) / np.float32(2 * age) - fields.bend


def _lasting_part(near: Floats, far: Floats, bend: Floats, motion: Floats, weight: NDArray[np.floating]) -> Floats:
    """Of the near miss: what a neighbourhood shares, the far one confirms, and carries on the network's own bend."""
    planes = np.array([*near, *far, *bend, _square(near), _square(motion), np.ones_like(weight)]) * weight
    sums = _smoothing(weight.shape[0]) @ planes @ _smoothing(weight.shape[1])
    means = sums[:-1] / (sums[-1] + 1e-3)
    near, far, bend, (scatter, travel) = means.reshape(4, *near.shape)
    size, whole = _square(near) + 1e-12, bend + near
    shared = np.minimum(1.2 * size / (scatter + 1e-12), 1)
    confirmed = size / (size + _square(near - far))
    cosine = (bend * whole).sum(axis=0) / np.sqrt(_square(bend) * _square(whole) + 1e-24)
    modest = 1 / (1 + np.square(size / (LARGEST**2 * travel + 1e-12)))
    return np.asarray(near * (shared * confirmed * np.clip(cosine + 0.2, 0, 1) * modest), np.float32)


@cache
def _smoothing(cells: int) -> Floats:
    """A Gaussian blur along one axis, as a matrix. Its tails are held above subnormal numbers, which are slow."""
    apart = np.subtract.outer(np.arange(cells), np.arange(cells))
    return np.exp(-np.minimum(np.square(apart / REACH) / 2, 20), dtype=np.float32)


def _square(field: Floats) -> Floats:
    return np.asarray(field[0] * field[0] + field[1] * field[1])
