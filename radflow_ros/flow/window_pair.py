"""No one window suits both a slow scene and a fast object. A second, shorter one then serves what is fast."""

from __future__ import annotations

import math
from itertools import count

import numpy as np

from radflow_ros.flow.fit import CONFIDENT, Fit, Fitter
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.window import WindowPolicy

SHORTER, LONGER = (1 / 6, 1 / 18), (5,)  # than the only window: tried in turn
CROWDED = 0.08  # Something fast may be about if this share of the newest events crowds in places without flow,
WIDESPREAD = 0.7  # and something slow if this share of the places with events has none.
DENSER = 2.0  # A crowd is this many times as dense as the events that have flow.
BORDER = 0.025  # r_max in the shorter window. It takes what moves farther, and the longer one the rest.
FASTER = 2.0  # Where both windows give flow, the shorter counts if its flow is this many times as fast.
APART = 2.0  # Two windows must differ in length by this factor,
WORTH = 0.1  # and the added one must give flow for this share of its own newest events.
WAIT_NS = (16_000_000, 1_000_000_000)  # between two tries: it doubles with each that finds nothing


class WindowPair:
    def __init__(self, fitter: Fitter) -> None:
        self._fitter, self._first, self._other = fitter, WindowPolicy(fitter), WindowPolicy(fitter)
        self.reset()

    def reset(self) -> None:
        self._first.reset()
        self._other.reset()
        self._second: Fit | None = None
        self._tried_ns, self._wait_ns, self._turns = -math.inf, WAIT_NS[0], count()

    def fit(self, end_ns: int) -> tuple[Fit, Fit | None]:
        """The first window, and a shorter one that is confident only where it has something to add."""
        last, self._second = self._second, None
        was_following = self._first.last is not None
        first = self._first.fit(end_ns, BORDER / last.span_ns if last else math.inf)
        if first.fields is None:
            return first, None
        is_late = was_following and self._first.searched_ns == end_ns  # The motion changed, and had to be sought.
        if last:
            with self._fitter.only_between(self._too_fast_for(first, last.span_ns)):
                self._keep_if_useful(first, self._other.follow(last, end_ns))
            self._wait_ns = WAIT_NS[0] if self._second else self._wait_ns
        elif not (factors := _factors(first)):
            self._wait_ns = WAIT_NS[0]
        elif not is_late and end_ns - self._tried_ns >= self._wait_ns:
            self._tried_ns, self._wait_ns = end_ns, min(2 * self._wait_ns, WAIT_NS[1])
            first = self._try(first, first.span_ns * factors[next(self._turns) % len(factors)])
        return first, self._second

    def _try(self, first: Fit, span_ns: float) -> Fit:
        """Returns the window that is the first from now on."""
        assert first.fields is not None
        if span_ns < first.span_ns:
            with self._fitter.only_between(self._too_fast_for(first, span_ns)):
                self._keep_if_useful(first, self._other.attempt(first.end_ns, span_ns))
            return first
        with self._fitter.only_between(0, BORDER / first.span_ns):
            longer = self._other.attempt(first.end_ns, span_ns)
        if longer.trusted < WORTH or longer.span_ns < APART * first.span_ns:
            return first
        first.fields.confidence[0, self._fitter.lengths(first.fields.coarse_flow) < BORDER] = 0
        self._first.last, self._second = longer, first
        return longer

    def _too_fast_for(self, first: Fit, second_ns: float) -> Floats:
        """In r_max a ns, for each cell."""
        assert first.fields is not None
        speeds = self._fitter.lengths(first.fields.coarse_flow) * (first.fields.confidence[0] > CONFIDENT)
        return np.maximum(speeds * np.float32(FASTER / first.span_ns), np.float32(BORDER / second_ns))

    def _keep_if_useful(self, first: Fit, second: Fit) -> None:
        if second.trusted >= WORTH and APART * second.span_ns <= first.span_ns:
            self._second = second


def _factors(first: Fit) -> tuple[float, ...]:
    assert first.weight is not None
    assert first.activity is not None
    served = first.weight > 0
    left = first.activity - first.weight
    crowded = left[left > DENSER * first.weight.sum() / served.sum()].sum() > CROWDED * len(first.newest)
    widespread = (1 - WIDESPREAD) * np.count_nonzero(left) > WIDESPREAD * served.sum()
    return (LONGER if widespread else ()) + (SHORTER if crowded else ())
