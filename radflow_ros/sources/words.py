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

_SKIP, _TIME_HIGH, _TIME_LOW, _LINE, _EVENT, _VECTOR_BASE, _VECTOR_8, _VECTOR_12 = range(8)


def _roles(by_type: dict[int, int]) -> NDArray[np.int64]:
    return np.array([by_type.get(word_type, _SKIP) for word_type in range(16)])


_EVT3 = _roles({8: _TIME_HIGH, 6: _TIME_LOW, 0: _LINE, 2: _EVENT, 3: _VECTOR_BASE, 5: _VECTOR_8, 4: _VECTOR_12})
_LIBCAER_CMP = _roles({0: _TIME_HIGH, 1: _TIME_LOW, 2: _LINE, 3: _EVENT, 4: _VECTOR_BASE, 5: _VECTOR_8})
_BITS_SET = np.array([mask.bit_count() for mask in range(4096)], np.uint8)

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
def _count(words: NDArray[np.uint16], roles: NDArray[np.int64]) -> int:
    count = 0
    for word in words:
        role = roles[word >> 12]
        count += role == _EVENT
        if role >= _VECTOR_8:
            count += _BITS_SET[word & (0xFF if role == _VECTOR_8 else 0xFFF)]
    return count


@kernel
def _next_high(bits: int, high: int, earlier: int) -> int:
    """Extend a time-high's 12 bits by the wraps so far."""
    if high == _NO_HIGH:
        return bits
    step = bits - earlier & 0xFFF
    if earlier != _NO_HIGH and step <= 1:  # Follows the last word but one, so a stray between them leaves no wrap.
        return earlier + step
    extended = high & ~0xFFF | bits
    return extended + 0x1000 if extended < high - _HIGH_NOISE else extended


@kernel
def _decode(
    words: NDArray[np.uint16], roles: NDArray[np.int64], state: NDArray[np.int64], base_ns: int, length: int, lines: int
) -> tuple[Decoded, int]:
    """Columns (t, place along the line, line, p), and the count that they were sized for. Past the limit, no events."""
    count = _count(words, roles)
    if count > MAX_MESSAGE_EVENTS:
        return (new_columns(0), 0), count
    t, along, across, p = new_columns(count + 1)
    high, earlier, low, line, base, polarity, known = state
    kept = seen = 0
    for unsigned in words:
        word = int(np.int64(unsigned))
        role, place, sign = roles[word >> 12], word & 0x7FF, word >> 11 & 1
        # The common words come in no predictable order, so they are handled without branches:
        # each is written as an event, which the next overwrites unless it was one.
        low = word & 0xFFF if role == _TIME_LOW else low
        line = place if role == _LINE else line
        known |= (role == _TIME_LOW) * (known & _HAS_HIGH) * _HAS_LOW | (role == _LINE) * _HAS_LINE
        now = base_ns + 1000 * (high << 12 | low)
        t[kept], along[kept], across[kept], p[kept] = now, place, line, sign
        is_event = (role == _EVENT) & (known & _READY == _READY)
        seen += is_event
        kept += is_event & (place < length) & (line < lines)
        if role == _TIME_HIGH:
            high, earlier = _next_high(word & 0xFFF, high, earlier), high if known & _HAS_HIGH else _NO_HIGH
            known |= _HAS_HIGH
        elif role == _VECTOR_BASE:
            base, polarity = place, sign
            known |= _HAS_BASE
        elif role >= _VECTOR_8:
            bits = 8 if role == _VECTOR_8 else 12
            if known == _READY | _HAS_BASE:
                for bit in range(bits):
                    t[kept], along[kept], across[kept], p[kept] = now, base + bit, line, polarity
                    seen += word >> bit & 1
                    kept += word >> bit & (base + bit < length) & (line < lines)
            base += bits
    state[_HIGH], state[_EARLIER_HIGH], state[_LOW], state[_ON_LINE] = high, earlier, low, line
    state[_BASE], state[_POLARITY], state[_KNOWN] = base, polarity, known
    return ((t[:kept], along[:kept], across[:kept], p[:kept]), seen - kept), count
