"""Prophesee's EVT 3.0: a stream of 16-bit words, each with its type in bits 15-12.

Words set the time's high or low 12 bits, or a line of the sensor (a row). Other words give events along that line, one
at a time or as a vector: a bit mask of 8 or 12 pixels from a base. libcaer_cmp is a dialect with other type codes.
"""

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import MAX_SIDE, Size
from radflow_ros.io.codecs.records import Columns, Decoded, new_columns
from radflow_ros.io.limits import MAX_MESSAGE_EVENTS
from radflow_ros.kernels.jit import helper, kernel

EVT3_WRAP_NS = 1000 << 24

# For speed an event is first packed into one integer, from the 12 low bits of three words: its own (at bit 0), its
# line's and its time-low's. An event from a vector has its position above those, since it can need more than 11 bits.
_LINE_AT, _LOW_AT, _VECTOR_AT = 12, 24, 36

# For each dialect, the type codes of: time-high, time-low, line, one event, vector base, vector of 8, vector of 12.
# The tables are constants, since passing them to the kernel makes it 60% slower.
_EVT3, LIBCAER_CMP = range(2)
_TYPES = np.array([(8, 6, 0, 2, 3, 5, 4), (0, 1, 2, 3, 4, 5, 16)])
_FACTORS = np.zeros((2, 16), np.int64)  # by dialect and type code: what shifts a word's bits to their place
np.put_along_axis(_FACTORS, _TYPES[:, 1:4], [[1 << _LOW_AT, 1 << _LINE_AT, 1]], axis=1)

# The state that carries over from word to word. A time-high counts units of 4096 µs, wraps included.
_HIGH, _EARLIER_HIGH, _PACKED, _BASE, _POLARITY, _KNOWN = range(6)
_NO_HIGH = -1
_HAS_HIGH, _HAS_LOW, _HAS_LINE, _HAS_BASE = 1, 2, 4, 8  # the bits of _KNOWN
_READY = _HAS_HIGH | _HAS_LOW | _HAS_LINE
_HIGH_NOISE = 10  # A time-high that falls by no more than this has not wrapped.
_POOL_EVENTS = 1 << 14


def state_at_zero() -> NDArray[np.int64]:
    """The state of a stream whose time is known to start at 0, so that events may come before any time word."""
    return np.array([0, _NO_HIGH, 0, 0, 0, _HAS_HIGH | _HAS_LOW], np.int64)


class WordDecoder:
    """Small packets get slices of shared columns, since allocating four arrays costs as much as decoding a packet."""

    def __init__(self, dialect: int) -> None:
        self._dialect = dialect
        self._pool, self._used = new_columns(0), 0

    def decode(
        self, words: NDArray[np.uint16], state: NDArray[np.int64], base_ns: int, length: int, lines: int
    ) -> Decoded:
        """The sensor has `lines` lines of `length` pixels. The columns are time, position, line and polarity."""
        first, (t, along, across, p) = self._used, self._pool
        end, outside = _decode(words, self._dialect, state, base_ns, length, lines, t, along, across, p, first)
        if end < 0:
            if -end > MAX_MESSAGE_EVENTS + 1:
                raise RadflowError(f"a packet holds {-end - 1:,} events, over the limit of {MAX_MESSAGE_EVENTS:,}")
            self._pool, self._used = new_columns(max(-end, _POOL_EVENTS)), 0
            return self.decode(words, state, base_ns, length, lines)
        self._used = end
        return (t[first:end], along[first:end], across[first:end], p[first:end]), outside


class Evt3Decoder:
    """Decodes consecutive pieces of one stream. Times are the sensor's, less the wraps before the first piece."""

    def __init__(self, starts_at_zero: bool = False) -> None:
        self._words = WordDecoder(_EVT3)
        self._state = state_at_zero() if starts_at_zero else np.array([_NO_HIGH, _NO_HIGH, 0, 0, 0, 0], np.int64)

    def decode(self, words: NDArray[np.uint16], size: Size) -> Decoded:
        return self._words.decode(words, self._state, 0, size[0], size[1])

    def resynchronise(self) -> None:
        """Call it when words were lost. No event is given until its time and line have been set again."""
        self._state[_KNOWN] = 0
        self._state[_EARLIER_HIGH] = _NO_HIGH

    def add_wraps(self, count: int) -> None:
        self._state[_HIGH] += count << 12
        self._state[_EARLIER_HIGH] = _NO_HIGH


@helper
def _count(words: NDArray[np.uint16], dialect: int) -> int:
    """Count the events. The arithmetic stays in 16 bits so that the loop compiles to SIMD instructions."""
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
    # If it continues the time-high before last, the last one was a stray, and must not count as a wrap.
    if earlier != _NO_HIGH and step <= 1:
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
    """Write events into the columns from row `first`. Returns the row after them, and how many lay outside the sensor.

    It needs one spare row. If the columns are too short, it does nothing and returns minus the rows that it needs.
    """
    rows = _count(words, dialect) + 1
    if first + rows > len(t):
        return -rows, 0
    time_high, time_low, set_line, event, vector_base, vector_8, vector_12 = _TYPES[dialect]
    columns, factors = (t, along, across, p), _FACTORS[dialect]
    high, earlier, packed, base, polarity, known = state
    rare_types = 1 << time_high | 1 << vector_base | 1 << vector_8 | 1 << vector_12
    # `_pack` stops at the types in the bit mask `watched`: at first all, and once time and line are known the rare
    # ones. It passes over `usual_high`, the current time-high's word, which sensors repeat often.
    usual_high, watched = -1, -1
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
    """Pack words up to and including the next of a watched type. Returns the index after it, `packed` and `kept`.

    The common words come in no predictable order, so the loop has no branch on them. Every word is written to `out`,
    but only an event advances `kept`.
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
    """Spread the packed events, which lie in the column of times, over all four columns. Returns `end`."""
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
