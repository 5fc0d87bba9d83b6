"""Chooses the windows to fit. It follows the flow from one to the next, and searches for it when it is lost."""

from __future__ import annotations

import math
from itertools import cycle

import numpy as np

from radflow_ros.flow.fields import advected
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.pipeline import Fit, Pipeline
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.validity import Speeds
from radflow_ros.flow.window import Window, Windows


class WindowSearch:
    def __init__(self, windows: Windows, pipeline: Pipeline) -> None:
        self._windows, self._pipeline = windows, pipeline
        self.last: Fit | None = None
        self.searched_ns: int | None = None  # the end of the last window that began from zero motion
        self._window: Window | None = None  # the last one tried
        self._peak = 0.0  # the highest valid fraction since the last cold start
        self._factors = cycle(TUNING.cold_factors)

    def best(self, end_ns: int, speeds: Speeds) -> tuple[Window, Fit | None]:
        """The best window that ends at `end_ns`. If nothing moves, it is the last one tried."""
        windows, last = self._windows, self.last
        if not len(windows.buffer) or end_ns - windows.buffer.oldest_ns < TUNING.shortest_ns:
            return windows.cut(end_ns, TUNING.shortest_ns), None
        if last:
            fit = self.follow(last, end_ns, speeds)
            if fit is None:
                fit = self._search(end_ns, TUNING.cold_factors[:2], speeds)
            elif valid_fraction(fit) < TUNING.lost_ratio * self._peak:  # The window still holds an earlier motion.
                fit = _better(fit, self._cold(end_ns, fit.window.span_ns / 3, speeds))
        else:
            factors = TUNING.cold_factors if self._has_surged(end_ns) else (next(self._factors),)
            fit = self._search(end_ns, factors, speeds)
        self.last = fit
        self._peak = max(valid_fraction(fit), 0 if self.searched_ns == end_ns else self._peak)
        assert self._window is not None
        return fit.window if fit else self._window, fit

    def adopt(self, fit: Fit) -> None:
        """Follow this fit from now on."""
        self.last, self._peak = fit, valid_fraction(fit)

    def follow(self, last: Fit, end_ns: int, speeds: Speeds) -> Fit | None:
        """One iteration from the last motion, moved along with the scene."""
        before, motion = last.window, last.fields.motion
        elapsed = (end_ns - before.end_ns) / before.span_ns
        # A window grows only forwards, since older events may belong to another motion.
        span_ns = self._windows.allowed(end_ns, before.span_ns * min(_span_factor(last), 1 + elapsed, 2))
        prior = advected(motion, motion * np.float32(min(elapsed, 2))) * np.float32(span_ns / before.span_ns)
        fit = self._fit(end_ns, span_ns, prior, 1, speeds)
        return self._refitted(fit, speeds) if elapsed > 1 else fit

    def attempt(self, end_ns: int, span_ns: float, speeds: Speeds) -> Fit | None:
        """A cold start at about this length."""
        return self._refitted(self._cold(end_ns, span_ns, speeds), speeds)

    def _search(self, end_ns: int, factors: tuple[float, ...], speeds: Speeds) -> Fit | None:
        windows, best, (width, height) = self._windows, None, self._windows.size
        available = windows.buffer.count(end_ns - windows.longest_ns, end_ns)
        count = min(TUNING.cold_events_per_pixel * width * height, available)
        spans = dict.fromkeys(windows.allowed(end_ns, windows.holding(end_ns, count * factor)) for factor in factors)
        for tried, span_ns in enumerate(spans, 1):
            best = _better(best, self.attempt(end_ns, span_ns, speeds))
            enough = TUNING.good_fraction if tried < 3 else 0  # The extreme lengths are a last resort.
            if valid_fraction(best) > enough:
                break
        return best

    def _cold(self, end_ns: int, span_ns: float, speeds: Speeds) -> Fit | None:
        self.searched_ns = end_ns
        return self._fit(end_ns, self._windows.allowed(end_ns, span_ns), None, TUNING.cold_iterations, speeds)

    def _refitted(self, fit: Fit | None, speeds: Speeds) -> Fit | None:
        """Fits a window of a better length, if this one proved far too long or too short."""
        if not fit:
            return None
        end_ns, old_ns = fit.window.end_ns, fit.window.span_ns
        span_ns = self._windows.allowed(end_ns, old_ns * min(_span_factor(fit), 4))
        if abs(math.log(span_ns / old_ns)) < math.log(TUNING.refit_ratio):
            return fit
        return _better(self._fit(end_ns, span_ns, fit.fields.motion * np.float32(span_ns / old_ns), 2, speeds), fit)

    def _fit(self, end_ns: int, span_ns: int, prior: Floats | None, iterations: int, speeds: Speeds) -> Fit | None:
        self._window = self._windows.cut(end_ns, span_ns)
        return self._pipeline.fit(self._window, prior, iterations, speeds)

    def _has_surged(self, end_ns: int) -> bool:
        """Whether the event rate has surged since the last try. An excess of a hundred events may be chance."""
        if self._window is None:
            return True
        count, last_ns = self._windows.buffer.count, self._window.end_ns
        return count(last_ns, end_ns) > TUNING.rate_surge * count(2 * last_ns - end_ns, last_ns) + 100


def valid_fraction(fit: Fit | None) -> float:
    return fit.validity.fraction if fit else 0.0


def _better(incumbent: Fit | None, challenger: Fit | None) -> Fit | None:
    return challenger if TUNING.tie_ratio * valid_fraction(challenger) > valid_fraction(incumbent) else incumbent


def _span_factor(fit: Fit) -> float:
    """The factor on the window's length that would give the target travel."""
    return min(aim / max(travel, 1e-6) for aim, travel in zip(TUNING.travel, fit.validity.travel, strict=True))
