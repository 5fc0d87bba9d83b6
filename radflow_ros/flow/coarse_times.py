"""Timestamps in coarse steps, as from simulators and from drivers that stamp a whole packet at once.

Their events arrive in pulses, which leave time bins empty and look like vibration. Spreading each pulse over its step
gives the steady stream that the network was trained on.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from radflow_ros.events.batch import Events
from radflow_ros.events.buffer import RingBuffer

_STEPS = 3  # that are looked at
_MIN_PULSE = 8  # events. Fewer may share a timestamp by chance.


def clock_tick(buffer: RingBuffer, end_ns: int) -> int:
    """The step between the last timestamps up to `end_ns`, if each is shared by many events. Otherwise 0."""
    if not len(buffer):
        return 0
    stamps = [buffer.time_before(end_ns, 1)]
    while len(stamps) <= _STEPS and stamps[-1] > buffer.oldest_ns:
        stamps.append(buffer.time_before(stamps[-1] - 1, 1))
        if buffer.count(stamps[-1], stamps[-1]) < _MIN_PULSE:
            return 0
    return min((later - earlier for later, earlier in pairwise(stamps)), default=0)


def dithered(events: Events, tick_ns: int, start_ns: int, end_ns: int) -> Events:
    """Moves each event later by a random part of a tick, and drops those that pass `end_ns`.

    Their order within a pulse is not used, since it often follows the rows and not the time.
    """
    t = events.t + np.random.default_rng(0).integers(0, tick_ns, len(events))
    # Times are rounded to 16 bits, which NumPy sorts in linear time.
    step_ns = (end_ns - start_ns) // (2**16 - 2) + 1
    steps = np.minimum((t - start_ns) // step_ns, 2**16 - 1).astype(np.uint16)
    order = steps.argsort(kind="stable")[: np.count_nonzero(steps <= (end_ns - start_ns) // step_ns)]
    return Events(start_ns + steps.astype(np.int64) * step_ns, events.x, events.y, events.p)[order]
