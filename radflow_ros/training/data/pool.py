"""A pool of windows. Training visits each several times, and runs one iteration of the network a visit.

A visit usually takes the window's previous estimate as its prior, as streaming does. No gradient flows between visits,
so they need not be in the same batch.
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
from radflow_ros.training.data.samples import MAX_MOTION, Sample, flipped, flipped_motion


class Pool:
    def __init__(self, samples: Sequence[Sample], batcher: Batcher, rng: Generator) -> None:
        self._samples, self._batcher, self._rng = samples, batcher, rng
        self._estimates: dict[int, Floats] = {}
        self._latest: list[tuple[int, bool, bool]] = []  # the last batch: each sample's index, and its two flips

    def batches(self, visits: int, size: int) -> Iterator[Batch]:
        """For a network that takes a prior, call `remember` after each batch."""
        rng = self._rng
        order = rng.permutation(np.arange(visits * len(self._samples)) % len(self._samples))
        for start in range(0, len(order), size):
            self._latest = [(int(i), rng.random() < 0.5, rng.random() < 0.5) for i in order[start : start + size]]
            samples = [flipped(self._samples[i], self._batcher.grid, *flips) for i, *flips in self._latest]
            yield self._batcher(samples, [flipped_motion(self._prior(i), *flips) for i, *flips in self._latest])

    def remember(self, motion: Tensor) -> None:
        """Keeps the last batch's estimates, as the priors of the next visits."""
        estimates = motion.detach().clamp(-MAX_MOTION, MAX_MOTION).cpu().numpy()
        for (i, *flips), estimate in zip(self._latest, estimates, strict=True):
            self._estimates[i] = flipped_motion(estimate, *flips)

    def _prior(self, i: int) -> Floats:
        """A prior such as streaming gives, where the motion may have changed since the previous estimate."""
        rng, last, draw = self._rng, self._estimates.get(i), self._rng.random()
        if last is None or draw < 0.06:  # a cold start, or a prior that is simply wrong
            return np.zeros((2, *self._batcher.field), np.float32) if rng.random() < 0.7 else self._smooth_noise(0.025)
        if draw < 0.07:  # a reversal
            return -0.7 * last
        if rng.random() < 0.45:
            return last
        # The previous estimate, displaced, rescaled and with noise added.
        change = log_uniform(rng, 0.02, 0.5)
        displacement = last * np.float32(rng.uniform(-1, 1) * change**0.5)
        displacement = displacement + np.float32(rng.normal(0, 0.08 * change, (2, 1, 1)))
        return advected(last, displacement) * np.exp(rng.normal(0, change)) + self._smooth_noise(0.03 * change)

    def _smooth_noise(self, deviation: float) -> Floats:
        side = self._rng.choice([1, 2, 2, 3, 6])
        knots = self._rng.normal(0, deviation, (2, side, side)).astype(np.float32)
        return resized(knots, self._batcher.field)
