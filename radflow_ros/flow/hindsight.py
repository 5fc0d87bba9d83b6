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

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Size
from radflow_ros.flow.cells import moved_along, resized, weighted_quantile
from radflow_ros.flow.fit import Fit
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.jit import kernel

F = np.float32
# Ages of the two earlier windows, in windows from middle to middle: the least, the best and the most that serves.
NEAR, FAR = (0.2, 0.4, 1.5), (0.7, 1.0, 2.0)
SHORTEST = 0.65  # of this window. While windows still grow, the earlier ones saw too little to judge by.
STEP = 0.05  # windows between the motions that are kept
FLOOR = 0.3  # This quantile of sigma is taken for the doubt that all places share.
# Fitted on simulation: how much of that doubt is dropped, and how much of the bend's miss replaces it;
DROPPED, ADDED = 0.8, 0.9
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
        typical = weighted_quantile(np.sqrt(near[0] * near[0] + near[1] * near[1]), fit.weight, 0.5)
        floor = weighted_quantile(fields.coarse_sigma[0], fit.weight, FLOOR)
        own = fields.sigma - DROPPED * np.minimum(fields.sigma, floor)
        sigma = np.sqrt(own * own + (ADDED * self._usual_miss(fit, typical)) ** 2)
        if far:
            planes = _weighted(near, far[0], fields.bend * to_r_max, fields.motion * to_r_max, fit.weight, typical)
            step = _lasting_part(_smoothing(planes.shape[1]) @ planes @ _smoothing(planes.shape[2])) / to_r_max
            flow = flow + resized(step, flow.shape[1:])
        return replace(fit, fields=replace(fields, flow=flow, sigma=sigma))

    def _peers(self, fit: Fit) -> Iterator[Past]:
        """The earlier windows to set this one against: none, the near one, or that and the far one.

        Where estimates lie far apart, one window is both: on simulation, that beats leaving the flow uncorrected.
        """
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


@kernel
def _weighted(near: Floats, far: Floats, bend: Floats, motion: Floats, events: NDArray, typical: float) -> Floats:
    """The planes that `_lasting_part` unpacks. A cell counts by its events, and less if its miss is unusual."""
    (rows, columns), strictness = events.shape, F(1 / (4 * typical**2 + 1e-12))
    planes = np.empty((9, rows, columns), F)
    for j in range(rows):
        for i in range(columns):
            scatter, travel = near[0, j, i] ** 2 + near[1, j, i] ** 2, motion[0, j, i] ** 2 + motion[1, j, i] ** 2
            weight = np.sqrt(F(events[j, i])) / (F(1) + strictness * scatter) ** 2
            planes[6, j, i], planes[7, j, i], planes[8, j, i] = weight * scatter, weight * travel, weight
            for k in range(2):
                planes[k, j, i], planes[2 + k, j, i] = weight * near[k, j, i], weight * far[k, j, i]
                planes[4 + k, j, i] = weight * bend[k, j, i]
    return planes


@kernel
def _lasting_part(sums: Floats) -> Floats:
    """Of the near miss: what a neighbourhood shares, the far one confirms, and carries on the network's own bend."""
    _, rows, columns = sums.shape
    step, tiny = np.empty((2, rows, columns), F), F(1e-12)
    for j in range(rows):
        for i in range(columns):
            mean = F(1) / (sums[8, j, i] + F(1e-3))
            x, y, far_x, far_y = mean * sums[0, j, i], mean * sums[1, j, i], mean * sums[2, j, i], mean * sums[3, j, i]
            u, v, size = mean * sums[4, j, i], mean * sums[5, j, i], x * x + y * y + tiny
            shared = min(F(1.2) * size / (mean * sums[6, j, i] + tiny), F(1))
            confirmed = size / (size + (x - far_x) ** 2 + (y - far_y) ** 2)
            lengths = np.sqrt((u * u + v * v) * ((u + x) ** 2 + (v + y) ** 2)) + tiny
            onward = min(max((u * (u + x) + v * (v + y)) / lengths + F(0.2), F(0)), F(1))
            excess = size / (F(LARGEST**2) * mean * sums[7, j, i] + tiny)
            gain = shared * confirmed * onward / (F(1) + excess * excess)
            step[0, j, i], step[1, j, i] = gain * x, gain * y
    return step


@cache
def _smoothing(cells: int) -> Floats:
    """A Gaussian blur along one axis, as a matrix. Its tails are held above subnormal numbers, which are slow."""
    apart = np.subtract.outer(np.arange(cells), np.arange(cells))
    return np.exp(-np.minimum(np.square(apart / REACH) / 2, 20), dtype=np.float32)


def warm_up() -> None:
    """Compile the kernels of this module and of `cells.py`."""
    field, events = np.zeros((2, 2, 2), F), np.ones((2, 2), np.int32)
    _lasting_part(
        _weighted(moved_along(field, field), field, field, field, events, weighted_quantile(field[0], events, 0.5))
    )
