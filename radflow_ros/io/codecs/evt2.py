"""Prophesee's EVT 2.0 and EVT 2.1.

An EVT 2.0 word has 32 bits, with its type in bits 31-28. An event (type 0 OFF, 1 ON) has the low 6 bits of its time
in µs in bits 27-22, x in 21-11 and y in 10-0. A time-high (type 8) has the time's other 28 bits.

EVT 2.1 pairs each such word with a 32-bit mask, in which bit i is an event at x + i. The GenX320 sends the mask first
("little" endianness). The IMX636 sends it second ("legacy").
"""

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Size
from radflow_ros.io.codecs.records import UNKNOWN, Decoded, new_columns, unwrapped
from radflow_ros.io.limits import MAX_MESSAGE_EVENTS
from radflow_ros.kernels.jit import helper, kernel

_ON, _TIME_HIGH = 1, 8
_HIGH, _KNOWN = range(2)  # the state: the last time-high with its wraps, and whether it still holds


class Evt2Decoder:
    """Decodes consecutive pieces of one EVT 2.0 stream."""

    def __init__(self) -> None:
        self._state = np.array([UNKNOWN, 0], np.int64)

    def decode(self, words: NDArray, size: Size) -> Decoded:
        return _decode(words, None, len(words), self._state, *size)

    def resynchronise(self) -> None:
        """Call it when words were lost. No event is given until the next time-high."""
        self._state[_KNOWN] = 0


class Evt21Decoder(Evt2Decoder):
    """Takes 64-bit words. If `is_legacy` is None, as for a packet, which does not say, the first time-highs tell."""

    def __init__(self, is_legacy: bool | None = None) -> None:
        super().__init__()
        self._is_legacy = is_legacy

    def decode(self, words: NDArray, size: Size) -> Decoded:
        first, second = words.view("<u4")[::2], words.view("<u4")[1::2]
        if self._is_legacy is None:
            # A time-high has an empty mask, and an event does not.
            legacy = np.count_nonzero((first >> 28 == _TIME_HIGH) & (second == 0))
            little = np.count_nonzero((second >> 28 == _TIME_HIGH) & (first == 0))
            self._is_legacy = None if legacy == little else bool(legacy > little)
        heads, masks = (half.copy() for half in ((first, second) if self._is_legacy else (second, first)))
        if (count := _count_masked(heads, masks)) > MAX_MESSAGE_EVENTS:
            raise RadflowError(f"a packet holds {count:,} events, over the limit of {MAX_MESSAGE_EVENTS:,}")
        return _decode(heads, masks, count, self._state, *size)


@helper
def _bits_set(mask: int) -> int:
    mask -= mask >> 1 & 0x55555555
    mask = (mask & 0x33333333) + (mask >> 2 & 0x33333333)
    return (mask + (mask >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 0xFF


@kernel
def _count_masked(words: NDArray[np.uint32], masks: NDArray[np.uint32]) -> int:
    count = 0
    for at in range(len(words)):
        if words[at] >> 28 <= _ON:
            count += _bits_set(int(np.int64(masks[at])))
    return count


@kernel
def _decode(
    words: NDArray[np.uint32],
    masks: NDArray[np.uint32] | None,
    most: int,
    state: NDArray[np.int64],
    width: int,
    height: int,
) -> Decoded:
    """`masks` is None for EVT 2.0. `most` is an upper bound on the number of events."""
    t, x, y, p = new_columns(most)
    high, known = state
    kept = count = 0
    for at in range(len(words)):
        word = int(np.int64(words[at]))
        kind = word >> 28
        if kind == _TIME_HIGH:
            high, known = unwrapped(word & 0xFFFFFFF, high, 28), 1
        elif kind <= _ON and known:
            mask = 1 if masks is None else int(np.int64(masks[at]))
            while mask:
                column, row = (word >> 11 & 0x7FF) + _bits_set(~mask & mask - 1), word & 0x7FF
                t[kept], x[kept], y[kept], p[kept] = 1000 * (high << 6 | word >> 22 & 0x3F), column, row, kind
                kept += (column < width) & (row < height)
                count += 1
                mask &= mask - 1  # clears the lowest bit that is set
    state[_HIGH], state[_KNOWN] = high, known
    return (t[:kept], x[:kept], y[:kept], p[:kept]), count - kept
