"""Mapping a sensor's clock onto the host's."""

from collections import deque
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from radflow_ros.jit import kernel

_PERIOD_NS = 500_000_000  # The promptest stamp of each period is kept.
_PERIODS = 5
_SETTLING_NS = 1_000_000_000
_MAX_SLEW = 0.005  # While it settles, the mapping stretches time, and so flow, by no more than this.
_JUMP_NS = 250_000_000  # A larger error is a clock that was set, and is corrected in one step.


class HostClock:
    """Follows the offset between the clocks as they drift, without ever changing the order of events.

    Stamps come late by varying amounts, so the offset is the least lag in a period. The median over a few periods
    passes over a stall or a stray stamp.
    """

    def __init__(self) -> None:
        self._offset = 0  # host minus sensor, ns
        self._sensor_ns = 0  # the sensor time at which that offset holds
        self._least_lags: deque[int] = deque(maxlen=_PERIODS)
        self._period_end = 0
        self._target = 0

    def map(self, t: NDArray[np.int64], sensor_ns: int, host_ns: int | None) -> None:
        """Rewrite a packet's times in place. The host's clock read `host_ns`, if known, no earlier than `sensor_ns`."""
        elapsed = sensor_ns - self._sensor_ns
        if host_ns is not None:
            lag = host_ns - sensor_ns
            sensor_was_set = abs(elapsed) > _JUMP_NS and abs(lag - self._offset) > _JUMP_NS
            if sensor_was_set or not self._least_lags:
                self._least_lags.clear()
                self._offset = lag
            self._observe(sensor_ns, lag)
        error = self._target - self._offset
        if abs(error) > _JUMP_NS:
            self._offset, error = self._target, 0
        elapsed = max(elapsed, 0)
        limit = _MAX_SLEW * elapsed
        change = int(max(-limit, min(limit, error * min(1.0, elapsed / _SETTLING_NS))))
        _shift(t, self._offset, change, self._sensor_ns, max(elapsed, 1))
        self._offset += change
        self._sensor_ns = sensor_ns

    def _observe(self, sensor_ns: int, lag: int) -> None:
        if not self._least_lags or sensor_ns >= self._period_end:
            self._least_lags.append(lag)
            self._period_end = sensor_ns + _PERIOD_NS
        elif lag < self._least_lags[-1]:
            self._least_lags[-1] = lag
        else:
            return
        self._target = median_low(self._least_lags)


@kernel
def _shift(t: NDArray[np.int64], offset: int, change: int, start: int, span: int) -> None:
    """Add `offset`, and a ramp up to `change` over `span`: a step could put one packet before the last."""
    slope = change / span
    for index in range(len(t)):
        since = t[index] - start
        t[index] += offset + (change if since >= span else int(slope * max(since, 0)))
