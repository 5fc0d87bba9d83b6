"""Decoders for the two streams of 16-bit words: Prophesee's EVT 3.0, and libcaer_cmp, which is its transpose.

Bits 15-12 of a word give its type. Words set the time, a line of the sensor, or events along that line.
"""

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.jit import kernel
from radflow_ros.sources.limits import MAX_MESSAGE_EVENTS
from radflow_ros.sources.records import Decoded, new_columns

EVT3_WRAP_NS = 1000 << 24

# The types of: time-high, time-low, line, one event, vector base, vector of 8, vector of 12.
_Types = tuple[int, ...]
_EVT3 = (8, 6, 0, 2, 3, 5, 4)
_LIBCAER_CMP = (0, 1, 2, 3, 4, 5, -1)

# What carries over from word to word. High counts units of 4096 µs, wraps included.
_HIGH, _EARLIER_HIGH, _LOW, _ON_LINE, _BASE, _POLARITY, _KNOWN = range(7)
_NO_HIGH = -1
_HAS_HIGH, _HAS_LOW, _HAS_LINE, _HAS_BASE = 1, 2, 4, 8
_READY = _HAS_HIGH | _HAS_LOW | _HAS_LINE
_HIGH_NOISE = 10  # A time-high that falls by no more than this has not wrapped.


class Evt3Stream:
    """Decodes consecutive pieces of one stream. Times are the sensor's, less the wraps before the first piece."""

    def __init__(self) -> None:
        self._state = np.array([_NO_HIGH, _NO_HIGH, 0, 0, 0, 0, 0], np.int64)

    def decode(self, words: NDArray[np.uint16], size: Size) -> Decoded:
        return _checked(*_decode(words, _EVT3, self._state, 0, size[0], size[1]))

    def resynchronise(self) -> None:
        """Words were lost: give no event until its time and line have been set anew."""
        self._state[_KNOWN] = 0
        self._state[_EARLIER_HIGH] = _NO_HIGH

    def add_wraps(self, count: int) -> None:
        self._state[_HIGH] += count << 12
        self._state[_EARLIER_HIGH] = _NO_HIGH


def decode_libcaer_cmp(words: NDArray[np.uint16], base_ns: int, width: int, height: int) -> Decoded:
    """Each packet stands alone, and starts at `base_ns` before any time word."""
    state = np.array([0, _NO_HIGH, 0, 0, 0, 0, _HAS_HIGH | _HAS_LOW], np.int64)
    (t, y, x, p), outside = _checked(*_decode(words, _LIBCAER_CMP, state, base_ns, height, width))
    return (t, x, y, p), outside


def _checked(decoded: Decoded, count: int) -> Decoded:
    if count > MAX_MESSAGE_EVENTS:
        raise RadflowError(f"a packet holds {count:,} events, over the limit of {MAX_MESSAGE_EVENTS:,}")
    return decoded


@kernel
def _count(words: NDArray[np.uint16], types: _Types) -> int:
    """Of the events, in arithmetic that compiles to vector instructions."""
    event, _, vector_8, vector_12 = types[3:]
    count = 0
    for index in range(len(words)):
        word = words[index]
        kind = word >> 12
        bits = word & ((kind == vector_8) * 0xFF | (kind == vector_12) * 0xFFF)
        bits -= bits >> 1 & 0x555
        bits = (bits & 0x333) + (bits >> 2 & 0x333)
        count += (bits + (bits >> 4) + (bits >> 8) & 0xF) + (kind == event)
    return count


@kernel
def _next_high(bits: int, high: int, earlier: int) -> int:
    """Extend a time-high's 12 bits by the wraps so far."""
    if high == _NO_HIGH:
        return bits
    step = bits - earlier & 0xFFF
    if earlier != _NO_HIGH and step <= 1:  # Follows the last high but one, so a stray between them leaves no wrap.
        return earlier + step
    extended = high & ~0xFFF | bits
    return extended + 0x1000 if extended < high - _HIGH_NOISE else extended


@kernel
def _decode(
    words: NDArray[np.uint16], types: _Types, state: NDArray[np.int64], base_ns: int, length: int, lines: int
) -> tuple[Decoded, int]:
    """Columns (t, place along the line, line, p), and the count that they were sized for. Past the limit, no events."""
    count = _count(words, types)
    if count > MAX_MESSAGE_EVENTS:
        return (new_columns(0), 0), count
    t, along, across, p = new_columns(count + 1)
    time_high, time_low, set_line, event, vector_base, vector_8, vector_12 = types
    rare_types = 1 << time_high | 1 << vector_base | 1 << vector_8 | (1 << vector_12 if vector_12 >= 0 else 0)
    high, earlier, low, line, base, polarity, known = state
    ready = known & _READY == _READY
    usual_high = time_high << 12 | high & 0xFFF  # Sensors repeat it often.
    high_ns = base_ns + 1000 * (high << 12)
    kept = skipped = 0
    for index in range(len(words)):
        word = int(np.int64(words[index]))
        kind, place = word >> 12, word & 0x7FF
        # The common words come in no predictable order, so they are handled without branches:
        # each is written as an event, which the next overwrites unless it was one.
        low ^= (low ^ word & 0xFFF) * (kind == time_low)
        line ^= (line ^ place) * (kind == set_line)
        row = np.uint64(kept)
        t[row], along[row], across[row], p[row] = high_ns + 1000 * low, place, line, word >> 11 & 1
        kept += (kind == event) & ready & (place < length) & (line < lines)
        if not (rare_types >> kind & (word != usual_high)) | (not ready):
            continue
        if kind == time_high:
            high, earlier = _next_high(word & 0xFFF, high, earlier), high if known & _HAS_HIGH else _NO_HIGH
            usual_high, high_ns = word, base_ns + 1000 * (high << 12)
            known |= _HAS_HIGH
        elif kind == vector_base:
            base, polarity = place, word >> 11 & 1
            known |= _HAS_BASE
        elif kind in (vector_8, vector_12):
            usable = known == _READY | _HAS_BASE
            for bit in range(8 if kind == vector_8 else 12):
                row = np.uint64(kept)
                t[row], along[row], across[row], p[row] = high_ns + 1000 * low, base, line, polarity
                kept += word >> bit & usable & (base < length) & (line < lines)
                skipped += word >> bit & (not usable)
                base += 1
        else:
            skipped += kind == event
            known |= _HAS_LOW * (kind == time_low and known & _HAS_HIGH != 0) | _HAS_LINE * (kind == set_line)
            ready = known & _READY == _READY
    state[_HIGH], state[_EARLIER_HIGH], state[_LOW], state[_ON_LINE] = high, earlier, low, line
    state[_BASE], state[_POLARITY], state[_KNOWN] = base, polarity, known
    return ((t[:kept], along[:kept], across[:kept], p[:kept]), count - skipped - kept), count
