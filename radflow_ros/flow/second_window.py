"""No one window suits both a slow scene and a fast object. A second, of another length, serves the rest."""

from __future__ import annotations

import math
from itertools import cycle

import numpy as np

from radflow_ros.flow.fit import CONFIDENT, Fit, Fitter
from radflow_ros.flow.window import WindowPolicy

SHORTER, LONGER = (1 / 6, 1 / 18), (5, 5)  # than the first window: tried in turn
CROWDED = 0.08  # Something fast may be about if this share of the newest events crowds in places without flow,
WIDESPREAD = 0.7  # and something slow if this share of the places with events has none.
DENSER = 2.0  # A crowd is this many times as dense as the events that have flow.
FASTER = 2.0  # Where both windows give flow, the second counts if its flow is this many times as fast.
BORDER = 0.025  # r_max in the second window. If that is the shorter one, it takes what moves farther, and only that.
APART = 2.0  # It ends when its length is within this factor of the first's,
WORTH = 0.1  # or when it adds flow for less than this share of its own newest events.
WAIT_NS = (16_000_000, 1_000_000_000)  # between two tries: it doubles with each that finds nothing


class SecondWindow:
    def __init__(self, fitter: Fitter) -> None:
        self._fitter, self._policy = fitter, WindowPolicy(fitter)
        self.reset()

    def reset(self) -> None:
        self._policy.reset()
        self._last: Fit | None = None
        self.takes_from = math.inf  # the speed, in r_max a ns, above which the first window leaves the flow to this one
        self._tried_ns, self._wait_ns, self._turns = -math.inf, WAIT_NS[0], cycle((0, 1))

    def fit(self, first: Fit) -> Fit | None:
        """It ends with `first`, and is confident only where it has something to add."""
        last, self._last, self.takes_from = self._last, None, math.inf
        if first.fields is None:
            return None
        factors = () if last else self._factors(first)
        if not last and not (factors and first.end_ns - self._tried_ns >= self._wait_ns):
            self._wait_ns = self._wait_ns if factors else WAIT_NS[0]
            return None
        speeds = self._fitter.lengths(first.fields.coarse_flow) * (first.fields.confidence[0] > CONFIDENT)
        span_ns = last.span_ns if last else first.span_ns * factors[next(self._turns)]
        border = BORDER / span_ns if span_ns < first.span_ns else 0
        with self._fitter.only_between(np.maximum(speeds * np.float32(FASTER / first.span_ns), border)):
            if last:
                fit = self._policy.follow(last, first.end_ns)
            else:
                fit = self._policy.attempt(first.end_ns, span_ns)
                self._tried_ns, self._wait_ns = first.end_ns, min(2 * self._wait_ns, WAIT_NS[1])
        if fit.trusted >= WORTH and not 1 / APART < fit.span_ns / first.span_ns < APART:
            self._last = fit
            self.takes_from = BORDER / fit.span_ns if fit.span_ns < first.span_ns else math.inf
            self._wait_ns = WAIT_NS[0] if last else self._wait_ns
        return self._last

    @staticmethod
    def _factors(first: Fit) -> tuple[float, ...]:
        assert first.weight is not None
        assert first.activity is not None
        served = first.weight > 0
        left = first.activity - first.weight
        if left[left > DENSER * first.weight.sum() / served.sum()].sum() > CROWDED * len(first.newest):
            return SHORTER
        return LONGER if (1 - WIDESPREAD) * np.count_nonzero(left) > WIDESPREAD * served.sum() else ()
