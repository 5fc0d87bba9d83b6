"""A pool of windows, each visited several times, an iteration a visit.

A visit usually starts from the window's last estimate, as streaming does. No gradient flows between visits, so they
need not share a batch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from torch import Tensor

from radflow_ros.flow.fields import advected, resized
from radflow_ros.flow.grid import Floats
from radflow_ros.simulation.draw import log_uniform
from radflow_ros.training.data.batches import Batch, Batcher
from radflow_ros.training.data.samples import Sample, flipped, flipped_motion


class Pool:
    def __init__(self, samples: Sequence[Sample], batcher: Batcher, rng: Generator) -> None:
        self._samples, self._batcher, self._rng = samples, batcher, rng
        self._estimates: dict[int, Floats] = {}
        self._latest: list[tuple[int, bool, bool]] = []

    def batches(self, visits: int, size: int) -> Iterator[Batch]:
        """For a network that takes a prior, call `remember` after each."""
        rng = self._rng
        order = rng.permutation(np.arange(visits * len(self._samples)) % len(self._samples))
        for start in range(0, len(order), size):
            self._latest = [(int(i), rng.random() < 0.5, rng.random() < 0.5) for i in order[start : start + size]]
            samples = [flipped(self._samples[i], self._batcher.grid, *flips) for i, *flips in self._latest]
            yield self._batcher(samples, [flipped_motion(self._prior(i), *flips) for i, *flips in self._latest])

    def remember(self, motion: Tensor) -> None:
        for (i, *flips), estimate in zip(self._latest, motion.detach().clamp(-0.3, 0.3).cpu().numpy(), strict=True):
            self._estimates[i] = flipped_motion(estimate, *flips)

    def _prior(self, i: int) -> Floats:
        """As streaming gives it: the last estimate, after a small or a large change of the motion; or none."""
        rng, last, fresh = self._rng, self._estimates.get(i), self._rng.random()
        if last is None or fresh < 0.06:
            return np.zeros((2, *self._batcher.field), np.float32) if rng.random() < 0.7 else self._stray_field(0.025)
        if fresh < 0.07:
            return -0.7 * last
        if rng.random() < 0.45:
            return last
        change = log_uniform(rng, 0.02, 0.5)
        mistimed = last * np.float32(rng.uniform(-1, 1) * change**0.5) + np.float32(
            rng.normal(0, 0.08 * change, (2, 1, 1))
        )
        return advected(last, mistimed) * np.exp(rng.normal(0, change)) + self._stray_field(0.03 * change)

    def _stray_field(self, spread: float) -> Floats:
        side = self._rng.choice([1, 2, 2, 3, 6])
        knots = self._rng.normal(0, spread, (2, side, side)).astype(np.float32)
        return resized(knots, self._batcher.field)
