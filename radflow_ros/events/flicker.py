"""Finds the beat of a flickering light."""

import numpy as np

from radflow_ros.events.buffer import RingBuffer

LONGEST_PERIOD_NS = 12_000_000  # Mains light has 10 or 8.3 ms.
_LOOK_BACK_NS = 32_000_000
_BIN_NS = 250_000
_SAMPLE = 2000  # events
_STRONG = 0.2  # Flicker alone gives about 0.8.


def flicker_period_ns(buffer: RingBuffer, end_ns: int) -> int:
    """The period at which the newest events swing between ON and OFF together, or 0 if they hardly do."""
    events = buffer.window(end_ns - _LOOK_BACK_NS, end_ns, _SAMPLE)
    if len(events) < _SAMPLE // 10:
        return 0
    signs = np.bincount((end_ns - events.t) // _BIN_NS, 2.0 * events.p - 1)
    length = 4 * _LOOK_BACK_NS // _BIN_NS
    # Without its mean, a steady excess of one polarity has no peak. A single flash has a flat spectrum, so none either.
    spectrum = np.abs(np.fft.rfft(signs - signs.mean(), length)) / len(events)
    lowest = length * _BIN_NS // LONGEST_PERIOD_NS + 1
    peak = lowest + int(spectrum[lowest:].argmax())
    if spectrum[peak] < max(_STRONG, 1.5 * spectrum[: lowest // 2].max()):
        return 0
    return length * _BIN_NS // peak
