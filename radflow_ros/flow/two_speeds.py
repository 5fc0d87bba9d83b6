"""A second, shorter window for a fast object in a slow scene, where no single window suits both."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from radflow_ros.flow.fields import magnitude
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.flow.pipeline import Fit, Pipeline
from radflow_ros.flow.search import WindowSearch, valid_fraction
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.validity import ANY_SPEED, Speeds, Validity
from radflow_ros.flow.window import Window, Windows


class TwoSpeeds:
    def __init__(self, windows: Windows, pipeline: Pipeline) -> None:
        self._slow, self._fast = WindowSearch(windows, pipeline), WindowSearch(windows, pipeline)
        self._shorter: Fit | None = None
        self._tried_ns, self._wait_ns, self._tries = -math.inf, TUNING.retry_ns[0], 0

    def best(self, end_ns: int) -> tuple[Window, Fit | None, Fit | None]:
        """The main window, its fit, and the shorter window's fit. That one is valid only on what moves fast."""
        last, self._shorter, was_following = self._shorter, None, self._slow.last is not None
        window, first = self._slow.best(end_ns, _slower_than(last) if last else ANY_SPEED)
        if first is None:
            return window, None, None
        if last:
            self._shorter = _if_useful(self._fast.follow(last, end_ns, _faster_than(first, last.window.span_ns)), first)
        factors = [] if last else _promising_factors(first.validity)
        if self._shorter or end_ns - self._tried_ns > 2 * self._wait_ns:
            self._wait_ns = TUNING.retry_ns[0]
        has_searched = was_following and self._slow.searched_ns == end_ns  # One search per estimate.
        if factors and not has_searched and end_ns - self._tried_ns >= self._wait_ns:
            self._tried_ns, self._wait_ns = end_ns, min(2 * self._wait_ns, TUNING.retry_ns[1])
            first = self._try(first, window.span_ns * factors[self._tries % len(factors)])
        return first.window, first, self._shorter

    def _try(self, first: Fit, span_ns: float) -> Fit:
        """Tries a second window. If a longer one works, it becomes the main window. Returns the main fit."""
        self._tries, end_ns = self._tries + 1, first.window.end_ns
        if span_ns < first.window.span_ns:
            self._shorter = _if_useful(self._fast.attempt(end_ns, span_ns, _faster_than(first, span_ns)), first)
            return first
        longer = self._fast.attempt(end_ns, span_ns, _slower_than(first))
        if not longer or valid_fraction(longer) < TUNING.second_min_fraction or not _if_useful(first, longer):
            return first
        fast = first.validity.valid & (_speed(first) >= TUNING.handover_travel)
        self._slow.adopt(longer)
        self._shorter = replace(first, validity=replace(first.validity, valid=fast))
        return longer


def _speed(fit: Fit) -> Floats:
    return magnitude(fit.fields.flow, extent(fit.window.size))


def _slower_than(shorter: Fit) -> Speeds:
    return 0.0, TUNING.handover_travel / shorter.window.span_ns


def _faster_than(longer: Fit, span_ns: float) -> Speeds:
    """Where the longer window has found motion, the shorter one counts only if it finds twice that speed."""
    own = _speed(longer) * longer.validity.moving * np.float32(2 / longer.window.span_ns)
    return np.maximum(own, np.float32(TUNING.handover_travel / span_ns)), math.inf


def _if_useful(shorter: Fit | None, longer: Fit) -> Fit | None:
    is_apart = shorter is not None and 2 * shorter.window.span_ns <= longer.window.span_ns
    return shorter if is_apart and valid_fraction(shorter) >= TUNING.second_min_fraction else None


def _promising_factors(validity: Validity) -> list[float]:
    """The lengths worth trying. Unexplained events bunch on a fast object, and spread thinly over a slow scene."""
    counts = validity.counts
    explained, unexplained = counts[(counts > 0) & validity.moving], counts[(counts > 0) & ~validity.moving]
    crowded = unexplained[unexplained > 2 * explained.mean()].sum() > TUNING.crowded_fraction * counts.sum()
    widespread = len(unexplained) > TUNING.unexplained_area * (len(unexplained) + len(explained))
    return [factor for factor in TUNING.second_factors if (widespread if factor > 1 else crowded)]
