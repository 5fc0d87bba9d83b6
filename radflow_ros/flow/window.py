"""The window policy. Events depend on distance moved, not on time, so a window lasts until the scene has moved a set
distance: one model then serves every speed."""

from __future__ import annotations

import math
from itertools import cycle

import numpy as np

from radflow_ros.events.flicker import LONGEST_PERIOD_NS, flicker_period_ns
from radflow_ros.flow.cells import moved_along
from radflow_ros.flow.fit import Fit, Fitter
from radflow_ros.flow.grid import Floats, r_max

MIN_SPAN_NS, MAX_SPAN_NS = 200_000, 500_000_000
LARGE = 400  # px of r_max. The longest span grows with larger sensors, so that they see as few px/s as this one.
ROW_NS = 2000  # at least, for each row. A busy sensor is read in sweeps, and a part of one sweep looks like motion.
TRAVEL = (0.055, 0.10)  # r_max a window: the aim for the median, and the limit for the 90th percentile
GROWTH = 1.25  # of the span, from one estimate to the next
SURGE = 1.6  # A window that would hold this many times the expected events is cut short.
COLD_EVENTS = 0.22  # a pixel, in a cold start's first window: 20,000 at 346×260
COLD_FACTORS = (1, 1 / 5, 5, 1 / 25, 50)  # on that count, for scenes that are sparser or denser
USUAL_FACTORS = 3  # The others are tried only if these find nothing at all.
FLICKER_CYCLES = 4  # in a window, at least: a part of one cycle looks like motion
GOOD = 0.7  # A fit with this trusted share ends a search.
DOUBT_NS = 250_000_000  # A fit with less is set against a cold start this often.
SURE = 0.9  # With this share, a window may grow into older events.
LOST = 0.25  # of the last estimate's share


class WindowPolicy:
    """Follows the flow from window to window, and searches for it when it is lost."""

    def __init__(self, fitter: Fitter) -> None:
        self._fitter, self._buffer = fitter, fitter.buffer
        self._least_ns = max(MIN_SPAN_NS, ROW_NS * fitter.size[1])
        self._most_ns = int(MAX_SPAN_NS * max(r_max(fitter.size) / LARGE, 1))
        self.reset()

    def reset(self) -> None:
        self.last: Fit | None = None
        self._shortest: tuple[int | None, int] = (None, 0)  # a window's end, and the shortest span for it
        self.searched_ns = 0  # the end of the last window that began from zero motion
        self._factors = cycle(COLD_FACTORS)

    def fit(self, end_ns: int, fastest: float = math.inf) -> Fit:
        """The best fit of a window that ends at `end_ns`. Another one has the flow above `fastest`, in r_max a ns."""
        last = self.last
        if not len(self._buffer) or end_ns - self._buffer.oldest_ns < self._least_ns:
            return self._fitter.fit(end_ns, self._least_ns, None, 0, 0)
        if last is None:
            fit = self._search(end_ns, COLD_FACTORS)
        elif last.fields is None:
            # A still camera would pay for the whole search at every estimate, so it tries one window each time.
            fit = self._search(end_ns, COLD_FACTORS if self._stirred(last.end_ns, end_ns) else (next(self._factors),))
        else:
            with self._fitter.only_between(0, fastest):
                fit = self.follow(last, end_ns)
            if fit.trusted < LOST * last.trusted:
                fit = _better(fit, self._search(end_ns, COLD_FACTORS[:2]))
            elif fit.trusted < 0.7 * last.trusted:  # The motion has changed, and the window still holds the old.
                fit = _better(fit, self._cold(end_ns, self._allowed(end_ns, fit.span_ns / 3)))
            elif fit.trusted < GOOD and fastest == math.inf and end_ns - self.searched_ns > DOUBT_NS:
                fit = _better(fit, self._cold(end_ns, self._cold_span(end_ns, next(self._factors))))
        self.last = fit
        return fit

    def attempt(self, end_ns: int, span_ns: float) -> Fit:
        """A cold start at about this length."""
        return self._corrected(self._cold(end_ns, self._allowed(end_ns, span_ns)))

    def follow(self, last: Fit, end_ns: int) -> Fit:
        elapsed = (end_ns - last.end_ns) / last.span_ns
        growth = min(1 + elapsed, 2)  # Keeping the window's start takes in nothing older, which may not fit.
        growth = max(growth, GROWTH) if last.trusted > SURE else growth
        planned = self._allowed(end_ns, last.span_ns * min(_stretch(last), growth))
        scale = planned / last.span_ns
        span_ns = min(planned, self._span_of(end_ns, SURGE * scale * last.count))
        fit = self._fitter.fit(end_ns, span_ns, _carried(last, min(elapsed, 2)) * scale, 1, 3)
        return self._corrected(fit) if elapsed > 1 else fit

    def _search(self, end_ns: int, factors: tuple[float, ...]) -> Fit:
        best = None
        for tried, span_ns in enumerate(dict.fromkeys(self._cold_span(end_ns, factor) for factor in factors), 1):
            fit = self.attempt(end_ns, span_ns)
            best = _better(best, fit) if best else fit
            if best.trusted > (GOOD if tried < USUAL_FACTORS else 0):
                break
        assert best is not None
        return best

    def _cold(self, end_ns: int, span_ns: int) -> Fit:
        self.searched_ns = end_ns
        return self._fitter.fit(end_ns, span_ns, None, 2, 5)

    def _cold_span(self, end_ns: int, factor: float) -> int:
        width, height = self._fitter.size
        count = min(COLD_EVENTS * width * height, self._buffer.count(end_ns - self._most_ns, end_ns))
        return self._span_of(end_ns, count * factor)

    def _corrected(self, fit: Fit) -> Fit:
        """Fit again if the window turned out far too long or too short."""
        for _ in range(2):
            if fit.fields is None:
                break
            span_ns = self._allowed(fit.end_ns, fit.span_ns * min(_stretch(fit), 4))
            scale = span_ns / fit.span_ns
            if 1 / 1.4 < scale < 1.4:
                break
            again = self._fitter.fit(fit.end_ns, span_ns, fit.fields.motion * scale, 2, 3)
            if _better(again, fit) is fit:
                break
            fit = again
        return fit

    def _stirred(self, last_ns: int, end_ns: int) -> bool:
        return self._buffer.count(last_ns, end_ns) > 2 * self._buffer.count(2 * last_ns - end_ns, last_ns) + 100

    def _span_of(self, end_ns: int, count: float) -> int:
        return self._allowed(end_ns, end_ns - self._buffer.time_before(end_ns, int(count)))

    def _allowed(self, end_ns: int, span_ns: float) -> int:
        if span_ns < FLICKER_CYCLES * LONGEST_PERIOD_NS:
            if self._shortest[0] != end_ns:
                self._shortest = end_ns, max(FLICKER_CYCLES * flicker_period_ns(self._buffer, end_ns), self._least_ns)
            span_ns = max(span_ns, self._shortest[1])
        return int(min(span_ns, self._most_ns, end_ns - self._buffer.oldest_ns))


def _better(incumbent: Fit, challenger: Fit) -> Fit:
    return challenger if 0.85 * challenger.trusted > incumbent.trusted else incumbent


def _stretch(fit: Fit) -> float:
    """How many times as long the window should have been."""
    return min(aim / max(travel, 1e-6) for aim, travel in zip(TRAVEL, fit.travel, strict=True))


def _carried(fit: Fit, windows: float) -> Floats:
    """The fit's motion, speeded up as it was going to, and moved along with the scene."""
    assert fit.fields is not None
    motion = fit.fields.motion + min(1.5 * windows, 1) * fit.fields.bend
    return moved_along(motion, motion * np.float32(windows))
