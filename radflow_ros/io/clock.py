"""Mapping a sensor's clock onto the host's."""

import numpy as np
from numpy.typing import NDArray

from radflow_ros.kernels.jit import kernel

_PERIOD_NS = 500_000_000
_PERIODS = 5
_SETTLING_NS = 1_000_000_000
_MAX_SLEW = 0.005  # While it settles, the mapping stretches time, and so flow, by no more than this.
_JUMP_NS = 250_000_000  # A larger error is a clock that was set, and is corrected in one step.

# Indices into the state. Times are in ns.
_OFFSET = 0  # host time minus sensor time
_SENSOR_NS = 1  # the sensor time at which that offset holds
_TARGET = 2  # the offset to move towards
_PERIOD_END = 3
_PERIOD_COUNT = 4
_LAGS = 5  # from here on, the least lag in each of the last _PERIODS periods


class HostClock:
    """Follows the offset between the clocks as they drift, without changing the order of events.

    Stamps come late by varying amounts, so each period's estimate is its least lag. The median of the last few
    estimates is not disturbed by a stall or a stray stamp.
    """

    def __init__(self) -> None:
        self._state = np.zeros(_LAGS + _PERIODS, np.int64)

    def map(self, t: NDArray[np.int64], host_ns: int, marks_first: bool) -> None:
        """Rewrite a packet's times in place. `host_ns` (0 if unknown) is when its first or its last event arrived."""
        _map(t, host_ns, marks_first, self._state)


@kernel
def _map(t: NDArray[np.int64], host_ns: int, marks_first: bool, state: NDArray[np.int64]) -> None:
    if len(t) == 0:
        return
    a, b, c = (t[0], t[0], t[-1]) if len(t) < 3 else (t[0], t[1], t[2]) if marks_first else (t[-3], t[-2], t[-1])
    sensor_ns = max(min(a, b), min(max(a, b), c))  # The median, in case one is a stray.
    start = state[_SENSOR_NS]
    if host_ns:
        lag = host_ns - sensor_ns
        sensor_was_set = abs(sensor_ns - start) > _JUMP_NS and abs(lag - state[_OFFSET]) > _JUMP_NS
        if sensor_was_set or not state[_PERIOD_COUNT]:
            state[_OFFSET], state[_PERIOD_COUNT] = lag, 0
        _observe(sensor_ns, lag, state)
    if abs(state[_TARGET] - state[_OFFSET]) > _JUMP_NS:
        state[_OFFSET] = state[_TARGET]

    # The offset changes along a ramp, because a step could put this packet before the last.
    end = t[-1] if abs(t[-1] - sensor_ns) < _JUMP_NS else sensor_ns
    span = max(end - start, 0)
    slope = max(-_MAX_SLEW, min(_MAX_SLEW, (state[_TARGET] - state[_OFFSET]) / max(span, _SETTLING_NS)))
    offset, gain = state[_OFFSET], int(slope * (1 << 32))  # Fixed point, so that the loop compiles to SIMD.
    for index in range(len(t)):
        t[index] += offset + (gain * min(max(t[index] - start, 0), span) >> 32)
    state[_OFFSET], state[_SENSOR_NS] = offset + (gain * span >> 32), end


@kernel
def _observe(sensor_ns: int, lag: int, state: NDArray[np.int64]) -> None:
    is_new_period = not state[_PERIOD_COUNT] or sensor_ns >= state[_PERIOD_END]
    if is_new_period:
        state[_PERIOD_COUNT] += 1
        state[_PERIOD_END] = sensor_ns + _PERIOD_NS
    newest = _LAGS + (state[_PERIOD_COUNT] - 1) % _PERIODS
    if is_new_period or lag < state[newest]:
        state[newest] = lag
        lags = state[_LAGS : _LAGS + min(state[_PERIOD_COUNT], _PERIODS)]
        state[_TARGET] = _low_median(lags)


@kernel
def _low_median(values: NDArray[np.int64]) -> int:
    """The lower median of a few values. It avoids NumPy's sort, which takes numba seconds to compile."""
    median = values.min()
    for value in values:
        if value > median and 2 * (values < value).sum() < len(values):
            median = value
    return median
