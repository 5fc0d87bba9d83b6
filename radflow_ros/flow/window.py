"""Windows of events. A window lasts until the scene has moved a set distance, so one model serves every speed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from radflow_ros.events.batch import Events, Size
from radflow_ros.events.buffer import RingBuffer
from radflow_ros.events.hot_pixels import HotPixelFilter
from radflow_ros.flow.coarse_times import clock_tick, dithered
from radflow_ros.flow.grid import r_max
from radflow_ros.flow.tuning import TUNING


@dataclass(frozen=True)
class Window:
    size: Size
    end_ns: int  # on the events' clock
    span_ns: int
    count: int  # of its events, before thinning
    events: Events  # after thinning, without hot pixels
    hot_pixel_events: int = 0  # that were removed

    @property
    def start_ns(self) -> int:
        return self.end_ns - self.span_ns

    @cached_property
    def recent(self) -> Events:
        return self._last(TUNING.recent)

    @property
    def is_active(self) -> bool:
        """It has enough events to show a motion, and they go on to its end."""
        goes_on = len(self._last(TUNING.tail)) >= TUNING.stopped_rate * TUNING.tail * len(self.events)
        return goes_on and TUNING.min_events <= len(self.recent) < len(self.events)

    def _last(self, share: float) -> Events:
        return self.events[int(self.events.t.searchsorted(self.end_ns - int(share * self.span_ns))) :]


class Windows:
    """Cuts windows from the buffer, and knows which lengths are allowed."""

    def __init__(self, size: Size, buffer: RingBuffer, max_events: int) -> None:
        self.size, self.buffer, self.max_events = size, buffer, max_events
        self.longest_ns = int(TUNING.longest_ns * max(r_max(size) / TUNING.large_r_max_px, 1))
        self._without_hot_pixels = HotPixelFilter(size)

    def cut(self, end_ns: int, span_ns: int) -> Window:
        sample = self.buffer.window(end_ns - span_ns, end_ns, self.max_events)
        events = self._without_hot_pixels(sample)
        hot = len(sample) - len(events)
        if (tick_ns := clock_tick(self.buffer, end_ns)) * TUNING.fine_ticks > span_ns:
            events = dithered(events, tick_ns, end_ns - span_ns, end_ns)
        return Window(self.size, end_ns, span_ns, self.buffer.count(end_ns - span_ns, end_ns), events, hot)

    def allowed(self, end_ns: int, span_ns: float) -> int:
        """The nearest span that is allowed. The buffer must not be empty."""
        span_ns = max(span_ns, TUNING.min_ticks * clock_tick(self.buffer, end_ns))
        # The window begins at an event, since the network would read a leading silence as rest.
        filled_ns = self.holding(end_ns, self.buffer.count(end_ns - int(min(span_ns, self.longest_ns)), end_ns))
        return max(min(filled_ns, self.longest_ns), TUNING.shortest_ns)

    def holding(self, end_ns: int, count: float) -> int:
        """The span that holds this many events."""
        return end_ns - self.buffer.time_before(end_ns, int(count))
