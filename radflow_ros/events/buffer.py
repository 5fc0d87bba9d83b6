"""The newest events, in fixed memory."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import Events
from radflow_ros.kernels.jit import kernel

Columns = tuple[NDArray[np.int64], NDArray[np.int16], NDArray[np.int16], NDArray[np.int8]]


class RingBuffer:
    """Takes events in time order, as `TimestampFilter` gives them, and forgets the oldest. It does no locking.

    Time ranges include both of their ends. An empty buffer has no times: asking for one raises IndexError.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._ring = _allocated(capacity)
        self._oldest = 0  # Slot of the oldest event. A "rank" counts from there.
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def clear(self) -> None:
        self._oldest = self._length = 0

    def append(self, events: Events) -> None:
        if len(events) > self.capacity:
            events = events[-self.capacity :]
        end = self._oldest + self._length
        _write(self._ring, end % self.capacity, (events.t, events.x, events.y, events.p))
        self._length = min(self._length + len(events), self.capacity)
        self._oldest = (end + len(events) - self._length) % self.capacity

    @property
    def oldest_ns(self) -> int:
        return self._time(0)

    @property
    def newest_ns(self) -> int:
        return self._time(self._length - 1)

    def count(self, start_ns: int, end_ns: int) -> int:
        return max(self._rank(end_ns + 1) - self._rank(start_ns), 0)

    def time_before(self, end_ns: int, count: int) -> int:
        """Time of the `count`-th newest event at or before `end_ns`, or of the oldest if there are fewer."""
        return self._time(max(self._rank(end_ns + 1) - max(count, 1), 0))

    def window(self, start_ns: int, end_ns: int, limit: int) -> Events:
        """A copy of the events in a range. Of more than `limit`, a repeatable random sample of that many."""
        first = self._oldest + self._rank(start_ns)
        count = self.count(start_ns, end_ns)
        window = _allocated(min(count, limit))
        if count <= limit:
            _read(self._ring, first % self.capacity, window)
        else:
            _sample(self._ring, first % self.capacity, count, _sorted_uniform(limit), window)
        return Events(*window)

    def _time(self, rank: int) -> int:
        if not self._length:
            raise IndexError("the buffer is empty")
        return int(self._ring[0][(self._oldest + rank) % self.capacity])

    def _rank(self, t_ns: int) -> int:
        """How many events are older than `t_ns`."""
        times, end = self._ring[0], self._oldest + self._length
        older, newer = times[self._oldest : end], times[: max(end - self.capacity, 0)]
        return int(older.searchsorted(int(t_ns)) + newer.searchsorted(int(t_ns)))


def _allocated(count: int) -> Columns:
    return np.empty(count, np.int64), np.empty(count, np.int16), np.empty(count, np.int16), np.empty(count, np.int8)


@lru_cache(maxsize=2)
def _sorted_uniform(count: int) -> NDArray[np.float64]:
    """Sorted draws from [0, 1). A regular stride would alias with the sensor's row-by-row readout."""
    sums = np.random.default_rng(0).standard_exponential(count + 1).cumsum()
    return sums[:-1] / sums[-1]


def _write(ring: tuple[NDArray, ...], slot: int, columns: tuple[NDArray, ...]) -> None:
    count = len(columns[0])
    before_wrap = min(count, len(ring[0]) - slot)
    for target, source in zip(ring, columns, strict=True):
        target[slot : slot + before_wrap] = source[:before_wrap]
        if before_wrap < count:
            target[: count - before_wrap] = source[before_wrap:]


def _read(ring: tuple[NDArray, ...], slot: int, window: tuple[NDArray, ...]) -> None:
    for source, target in zip(ring, window, strict=True):
        before_wrap = min(len(target), len(source) - slot)
        target[:before_wrap] = source[slot : slot + before_wrap]
        target[before_wrap:] = source[: len(target) - before_wrap]


@kernel
def _sample(ring: Columns, first: int, count: int, draws: NDArray[np.float64], window: Columns) -> None:
    """Copy one event for each draw. A draw says how many events to skip before it, so none is taken twice."""
    capacity, skipped = len(ring[0]), count - len(draws)
    for i in range(len(draws)):
        slot = first + i + min(int(draws[i] * (skipped + 1)), skipped)
        if slot >= capacity:
            slot -= capacity
        window[0][i] = ring[0][slot]
        window[1][i] = ring[1][slot]
        window[2][i] = ring[2][slot]
        window[3][i] = ring[3][slot]
