"""The angle that a gyro measured over a past interval."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

import numpy as np

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.odometry.camera import Array

_KEPT = 2000  # samples: two seconds of a DAVIS's, and much more than any estimate's delay
_LONGEST_GAP_NS = 25_000_000  # between samples, or from the last one to an interval's end


class GyroHistory:
    """One thread may add samples while another asks for angles."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, Sequence[float]]] = deque(maxlen=_KEPT)

    def add(self, t_ns: int, rate: Sequence[float]) -> None:
        if self._samples and t_ns < self._samples[-1][0]:  # A bag has looped.
            self._samples.clear()
        self._samples.append((t_ns, rate))

    def angle(self, start_ns: int, end_ns: int) -> Array | None:
        """In radians about the gyro's own axes. None unless samples cover the interval."""
        low, high = start_ns - _LONGEST_GAP_NS, end_ns + _LONGEST_GAP_NS
        near = [(t_ns - start_ns, *rate) for t_ns, rate in self._samples.copy() if low <= t_ns <= high]
        if not near:
            return None
        times, *rates = np.array(near, float).T
        span_ns = end_ns - start_ns
        if np.diff([min(times[0], 0), *times, max(times[-1], span_ns)]).max() > _LONGEST_GAP_NS:
            return None
        knots = np.array([0, *times[(times > 0) & (times < span_ns)], span_ns])
        values = np.array([np.interp(knots, times, rate) for rate in rates])
        angle = (values[:, 1:] + values[:, :-1]) / 2 @ np.diff(knots) / NS_PER_S
        return angle if np.isfinite(angle).all() else None
