"""What a recording holds, found in one pass with bounded memory."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S, Events, Size
from radflow_ros.events.coarse_times import CoarseTimes
from radflow_ros.events.hot_pixels import HotPixelFilter
from radflow_ros.events.timestamp_filter import Segment, TimestampFilter
from radflow_ros.io.recording import ANY_SIZE
from radflow_ros.kernels.jit import kernel

PEAK_PERIOD_NS = 10_000_000
_HOT_WINDOW_NS = NS_PER_S
_HOT_WINDOW_EVENTS = 1_000_000


class Summary:
    """Call `add` with each batch, then `finish`. Times and rates leave out the strays that the estimator would drop."""

    def __init__(self, size: Size | None) -> None:
        width, height = size = size or ANY_SIZE
        self.count = self.on_count = 0
        self.extent = (0, 0)  # the smallest sensor that holds the events
        self.first_ns: int | None = None
        self.last_ns = 0
        self.duration_ns = 0  # time elapsed; it keeps counting after a jump back
        self.peak_count = 0  # in any PEAK_PERIOD_NS
        self.steps_back = 0  # events older than the one before
        self.jumps_back = self.gaps = self.longest_gap_ns = 0
        self.coarse_times = CoarseTimes()
        self._previous_ns: int | None = None
        self._timestamps = TimestampFilter(size)
        self._period = np.zeros(2, np.int64)  # the current peak period: its end, and its count of events
        self._filter = HotPixelFilter(size)
        self._window: list[Events] = []
        self._window_count = 0
        self._counts = np.zeros((2, height, width), np.int64)  # all events, and those that the filter keeps

    @property
    def drops(self) -> Counter[str]:
        return self._timestamps.drops

    def add(self, events: Events) -> None:
        self.count += len(events)
        self.on_count += int(np.count_nonzero(events.p))
        self.extent = max(self.extent[0], int(events.x.max()) + 1), max(self.extent[1], int(events.y.max()) + 1)
        self.steps_back += int(np.count_nonzero(events.t[1:] < events.t[:-1]))
        self.steps_back += self._previous_ns is not None and int(events.t[0]) < self._previous_ns
        self._previous_ns = int(events.t[-1])
        self.coarse_times.add(events.t)
        for segment in self._timestamps.admit(events):
            self._follow(segment)

    def finish(self) -> None:
        for segment in self._timestamps.flush():
            self._follow(segment)
        self._judge_window()

    def hot_pixels(self) -> list[tuple[int, int, int]]:
        """(x, y, count of events), busiest first, of the pixels that lose most of their events to the filter."""
        total, kept = self._counts[:, : self.extent[1], : self.extent[0]]
        rows, columns = np.nonzero(2 * kept < total)
        pixels = zip(columns.tolist(), rows.tolist(), total[rows, columns].tolist(), strict=True)
        return sorted(pixels, key=lambda pixel: -pixel[2])

    def _follow(self, segment: Segment) -> None:
        events = segment.events
        if self.first_ns is None:
            self.first_ns = self.last_ns = self._period[0] = int(events.t[0])
        elif segment.restart:
            step = int(events.t[0]) - self.last_ns
            self.gaps += step > 0
            self.jumps_back += step <= 0
            self.longest_gap_ns = max(self.longest_gap_ns, step)
            self.duration_ns += max(0, -step)
            self._period[0] = events.t[0]
            self._judge_window()
        self.duration_ns += int(events.t[-1]) - self.last_ns
        self.last_ns = int(events.t[-1])
        self.peak_count = max(self.peak_count, _peak(events.t, self._period))
        self._window.append(events)
        self._window_count += len(events)
        if self._window_count >= _HOT_WINDOW_EVENTS or self.last_ns - int(self._window[0].t[0]) >= _HOT_WINDOW_NS:
            self._judge_window()

    def _judge_window(self) -> None:
        window, self._window, self._window_count = Events.joined(self._window), [], 0
        for counts, events in zip(self._counts, (window, self._filter(window)), strict=True):
            _tally(events.x, events.y, counts)


@kernel
def _peak(t: NDArray[np.int64], period: NDArray[np.int64]) -> int:
    end, count = period
    peak = 0
    for now in t:
        if now >= end:
            end, count = now + PEAK_PERIOD_NS, 0
        count += 1
        peak = max(peak, count)
    period[0], period[1] = end, count
    return peak


@kernel
def _tally(x: NDArray[np.int16], y: NDArray[np.int16], counts: NDArray[np.int64]) -> None:
    for index in range(len(x)):
        counts[y[index], x[index]] += 1
