"""Decoders for the two streams of 16-bit words: Prophesee's EVT 3.0, and libcaer_cmp, which is its transpose.

Bits 15-12 of a word give its type. Words set the time, a line of the sensor, or events along that line.
"""

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import MAX_SIDE, Size
from radflow_ros.io.codecs.records import Columns, Decoded, new_columns
from radflow_ros.io.limits import MAX_MESSAGE_EVENTS
from radflow_ros.kernels.jit import helper, kernel

EVT3_WRAP_NS = 1000 << 24

# For each dialect, the types of: time-high, time-low, line, one event, vector base, vector of 8, vector of 12.
_EVT3, _LIBCAER_CMP = range(2)
_TYPES = np.array([(8, 6, 0, 2, 3, 5, 4), (0, 1, 2, 3, 4, 5, 16)])
# An event is first packed into one number, 12 bits from each word: its own, its line's, then its time-low's.
# Above those is the place of an event from a vector, which can need more bits.
_LINE_AT, _LOW_AT, _VECTOR_AT = 12, 24, 36
_FACTORS = np.zeros((2, 16), np.int64)  # by dialect and type: what moves a word's bits to their place
np.put_along_axis(_FACTORS, _TYPES[:, 1:4], [[1 << _LOW_AT, 1 << _LINE_AT, 1]], axis=1)

# What carries over from word to word. High counts units of 4096 µs, wraps included.
_HIGH, _EARLIER_HIGH, _PACKED, _BASE, _POLARITY, _KNOWN = range(6)
_NO_HIGH = -1
_HAS_HIGH, _HAS_LOW, _HAS_LINE, _HAS_BASE = 1, 2, 4, 8
_READY = _HAS_HIGH | _HAS_LOW | _HAS_LINE
_HIGH_NOISE = 10  # A time-high that falls by no more than this has not wrapped.
_STOCK = 1 << 14  # events
_PACKET_START = np.array([0, _NO_HIGH, 0, 0, 0, _HAS_HIGH | _HAS_LOW], np.int64)  # libcaer_cmp's


class _WordStream:
    """Small packets take their columns from a common stock, since making four arrays costs as much as decoding one."""

    def __init__(self) -> None:
        self._stock, self._taken = new_columns(0), 0

    def _decode(
        self, words: NDArray[np.uint16], dialect: int, state: NDArray[np.int64], base_ns: int, length: int, lines: int
    ) -> Decoded:
        first, (t, along, across, p) = self._taken, self._stock
        end, outside = _decode(words, dialect, state, base_ns, length, lines, t, along, across, p, first)
        if end < 0:
            if -end > MAX_MESSAGE_EVENTS + 1:
                raise RadflowError(f"a packet holds {-end - 1:,} events, over the limit of {MAX_MESSAGE_EVENTS:,}")
            self._stock, self._taken = new_columns(max(-end, _STOCK)), 0
            return self._decode(words, dialect, state, base_ns, length, lines)
        self._taken = end
        return (t[first:end], along[first:end], across[first:end], p[first:end]), outside


class Evt3Stream(_WordStream):
    """Decodes consecutive pieces of one stream. Times are the sensor's, less the wraps before the first piece."""

    def __init__(self) -> None:
        super().__init__()
        self._state = np.array([_NO_HIGH, _NO_HIGH, 0, 0, 0, 0], np.int64)

    def decode(self, words: NDArray[np.uint16], size: Size) -> Decoded:
        return self._decode(words, _EVT3, self._state, 0, size[0], size[1])

    def resynchronise(self) -> None:
        """Words were lost: give no event until its time and line have been set anew."""
        self._state[_KNOWN] = 0
        self._state[_EARLIER_HIGH] = _NO_HIGH

    def add_wraps(self, count: int) -> None:
        self._state[_HIGH] += count << 12
        self._state[_EARLIER_HIGH] = _NO_HIGH


class LibcaerStream(_WordStream):
    def decode(self, words: NDArray[np.uint16], base_ns: int, width: int, height: int) -> Decoded:
        """Each packet stands alone, and starts at `base_ns` before any time word."""
        (t, y, x, p), outside = self._decode(words, _LIBCAER_CMP, _PACKET_START.copy(), base_ns, height, width)
        return (t, x, y, p), outside


@helper
def _count(words: NDArray[np.uint16], dialect: int) -> int:
    """Of the events, in narrow arithmetic that compiles to vector instructions."""
    event, _, vector_8, vector_12 = _TYPES[dialect, 3:]
    count, short = np.uint32(0), np.uint16
    for index in range(len(words)):
        word = words[index]
        kind = short(word >> 12)
        bits = short(word & ((kind == short(vector_8)) * 0xFF | (kind == short(vector_12)) * 0xFFF))
        bits = short(bits - (bits >> 1 & 0x555))
        bits = short((bits & 0x333) + (bits >> 2 & 0x333))
        count = np.uint32(count + short((bits + (bits >> 4) + (bits >> 8) & 0xF) + (kind == short(event))))
    return int(np.int64(count))


@helper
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
    words: NDArray[np.uint16],
    dialect: int,
    state: NDArray[np.int64],
    base_ns: int,
    length: int,
    lines: int,
    t: NDArray[np.int64],
    along: NDArray[np.int16],
    across: NDArray[np.int16],
    p: NDArray[np.int8],
    first: int,
) -> tuple[int, int]:
    """Fills the columns from `first`, and one row more. Returns their end, and how many events lay outside.

    If they are too short, it does nothing, and the end is minus the number of rows that it needs.
    """
    rows = _count(words, dialect) + 1
    if first + rows > len(t):
        return -rows, 0
    time_high, time_low, set_line, event, vector_base, vector_8, vector_12 = _TYPES[dialect]
    columns, factors = (t, along, across, p), _FACTORS[dialect]
    high, earlier, packed, base, polarity, known = state
    rare_types = 1 << time_high | 1 << vector_base | 1 << vector_8 | 1 << vector_12
    usual_high, watched = -1, -1  # Sensors repeat a time-high often. Until all is known, every type is watched.
    index, kept, unpacked = 0, first, first
    while index < len(words):
        index, packed, kept = _pack(words, index, factors, watched, usual_high, packed, t, kept)
        word = int(np.int64(words[index - 1]))
        kind = word >> 12
        if word == usual_high:
            continue
        if kind == time_high:
            unpacked = _unpack(columns, unpacked, kept, base_ns + 1000 * (high << 12))
            high, earlier = _next_high(word & 0xFFF, high, earlier), high if known & _HAS_HIGH else _NO_HIGH
            known |= _HAS_HIGH
        elif kind == vector_base:
            base, polarity = word & 0x7FF, word & 0x800
            known |= _HAS_BASE
        elif kind in (vector_8, vector_12):
            usable = known == _READY | _HAS_BASE
            for bit in range(8 if kind == vector_8 else 12):
                t[np.uint64(kept)] = packed & ~0xFFF | polarity | min(base, MAX_SIDE) << _VECTOR_AT
                kept += word >> bit & usable
                base += 1
        elif known & _READY != _READY:
            kept -= kind == event
            known |= _HAS_LOW * (kind == time_low and known & _HAS_HIGH != 0) | _HAS_LINE * (kind == set_line)
        if known & _READY == _READY:
            usual_high, watched = time_high << 12 | high & 0xFFF, rare_types
    state[_HIGH], state[_EARLIER_HIGH], state[_PACKED] = high, earlier, packed
    state[_BASE], state[_POLARITY], state[_KNOWN] = base, polarity, known
    _unpack(columns, unpacked, kept, base_ns + 1000 * (high << 12))
    end = first + _inside((t[first:], along[first:], across[first:], p[first:]), kept - first, length, lines)
    return end, kept - end


@helper
def _pack(
    words: NDArray[np.uint16],
    first: int,
    factors: NDArray[np.int64],
    watched: int,
    usual_high: int,
    packed: int,
    out: NDArray[np.int64],
    kept: int,
) -> tuple[int, int, int]:
    """Up to and with the next word of a watched type. Returns the index after it, and `packed` and `kept` by then.

    The common words come in no predictable order, so they are handled without branches: each is written as an event,
    which the next overwrites unless it was one.
    """
    for index in range(first, len(words)):
        word = int(np.int64(words[np.uint64(index)]))
        factor = factors[np.uint64(word >> 12)]
        packed = out[np.uint64(kept)] = packed & ~(0xFFF * factor) | (word & 0xFFF) * factor
        kept += factor & 1
        if watched >> (word >> 12) & (word != usual_high):
            return index + 1, packed, kept
    return len(words), packed, kept


@helper
def _unpack(columns: Columns, first: int, end: int, high_ns: int) -> int:
    """In place: the packed events are in the column of times. Returns `end`."""
    t, along, across, p = columns[0][first:end], columns[1][first:end], columns[2][first:end], columns[3][first:end]
    for i in range(len(t)):
        along[i], across[i], p[i] = t[i] & 0x7FF | t[i] >> _VECTOR_AT, t[i] >> _LINE_AT & 0x7FF, t[i] >> 11 & 1
        t[i] = high_ns + 1000 * (t[i] >> _LOW_AT & 0xFFF)
    return end


@helper
def _inside(columns: Columns, count: int, length: int, lines: int) -> int:
    """Move the events that lie inside the sensor to the front, and count them."""
    t, along, across, p = columns
    outside, kept = False, 0
    for i in range(count):
        outside |= (along[i] >= np.int16(length)) | (across[i] >= np.int16(lines))
    if not outside:
        return count
    for i in range(count):
        t[kept], along[kept], across[kept], p[kept] = t[i], along[i], across[i], p[i]
        kept += (along[i] < length) & (across[i] < lines)
    return kept
