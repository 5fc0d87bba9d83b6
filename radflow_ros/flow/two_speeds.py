"""No one window suits both a slow scene and a fast object. A second, shorter one then serves what is fast."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from radflow_ros.flow.fields import lengths
from radflow_ros.flow.grid import Floats, extent
from radflow_ros.flow.pipeline import Fit, Pipeline
from radflow_ros.flow.search import Search, share
from radflow_ros.flow.tuning import TUNING
from radflow_ros.flow.validity import ANY_SPEED, Speeds, Validity
from radflow_ros.flow.window import Window, Windows


class TwoSpeeds:
    def __init__(self, windows: Windows, pipeline: Pipeline) -> None:
        self._slow, self._fast = Search(windows, pipeline), Search(windows, pipeline)
        self._second: Fit | None = None
        self._tried_ns, self._wait_ns, self._tries = -math.inf, TUNING.retry_ns[0], 0

    def best(self, end_ns: int) -> tuple[Window, Fit | None, Fit | None]:
        """The main window and its fit, and the fit of a shorter one, valid only where it has something to add."""
        last, self._second, was_following = self._second, None, self._slow.last is not None
        window, first = self._slow.best(end_ns, _slower_than(last) if last else ANY_SPEED)
        if first is None:
            return window, None, None
        if last:
            self._second = _if_useful(self._fast.follow(last, end_ns, _faster_than(first, last.window.span_ns)), first)
        factors = [] if last else _promising_factors(first.validity)
        if self._second or end_ns - self._tried_ns > 2 * self._wait_ns:
            self._wait_ns = TUNING.retry_ns[0]
        is_late = was_following and self._slow.searched_ns == end_ns  # This estimate has had its search.
        if factors and not is_late and end_ns - self._tried_ns >= self._wait_ns:
            self._tried_ns, self._wait_ns = end_ns, min(2 * self._wait_ns, TUNING.retry_ns[1])
            first = self._try(first, window.span_ns * factors[self._tries % len(factors)])
        return first.window, first, self._second

    def _try(self, first: Fit, span_ns: float) -> Fit:
        """Returns the main fit from now on."""
        self._tries, end_ns = self._tries + 1, first.window.end_ns
        if span_ns < first.window.span_ns:
            self._second = _if_useful(self._fast.attempt(end_ns, span_ns, _faster_than(first, span_ns)), first)
            return first
        longer = self._fast.attempt(end_ns, span_ns, _slower_than(first))
        if not longer or share(longer) < TUNING.worthwhile or not _if_useful(first, longer):
            return first
        fast = first.validity.valid & (_speed(first) >= TUNING.handover)
        self._slow.adopt(longer)
        self._second = replace(first, validity=replace(first.validity, valid=fast))
        return longer


def _speed(fit: Fit) -> Floats:
    return lengths(fit.fields.flow, extent(fit.window.size))


def _slower_than(shorter: Fit) -> Speeds:
    return 0.0, TUNING.handover / shorter.window.span_ns


def _faster_than(longer: Fit, span_ns: float) -> Speeds:
    """Where the longer window has a motion, a shorter one must find twice that."""
    own = _speed(longer) * longer.validity.moving * np.float32(2 / longer.window.span_ns)
    return np.maximum(own, np.float32(TUNING.handover / span_ns)), math.inf


def _if_useful(shorter: Fit | None, longer: Fit) -> Fit | None:
    is_apart = shorter is not None and 2 * shorter.window.span_ns <= longer.window.span_ns
    return shorter if is_apart and share(shorter) >= TUNING.worthwhile else None


def _promising_factors(validity: Validity) -> list[float]:
    """Events without a clear motion crowd on something fast, and are spread thinly over something slow."""
    served, left = (validity.counts[(validity.counts > 0) & (validity.moving == kind)] for kind in (True, False))
    crowded = left[left > 2 * served.mean()].sum() > TUNING.crowded * validity.counts.sum()
    widespread = len(left) > TUNING.widespread * (len(left) + len(served))
    return [factor for factor in TUNING.second if (widespread if factor > 1 else crowded)]
