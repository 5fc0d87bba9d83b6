"""Decoders for the formats with one fixed-size record an event.

Those that take a size return the columns of `Events`, and how many events they left out for lying outside it.
"""

import numpy as np
from numpy.typing import NDArray

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.kernels.jit import helper, kernel

Columns = tuple[NDArray[np.int64], NDArray[np.int16], NDArray[np.int16], NDArray[np.int8]]
Decoded = tuple[Columns, int]

ROS1_STRIDE = 13
CDR_STRIDE = 16
UNKNOWN = -(1 << 62)  # a counter before its first reading


@helper
def new_columns(count: int) -> Columns:
    return np.empty(count, np.int64), np.empty(count, np.int16), np.empty(count, np.int16), np.empty(count, np.int8)


@helper
def unwrapped(count: int, previous: int, bits: int) -> int:
    """The value nearest to `previous` that a counter of so many bits shows as `count`.

    It takes the smaller step, forwards or back, so that an event slightly out of order is not read as a wrap.
    """
    if previous == UNKNOWN:
        return count
    half = 1 << (bits - 1)
    return previous + ((count - previous + half) & (2 * half - 1)) - half


@helper
def _uint16(data: NDArray[np.uint8], at: int) -> int:
    index = np.uint64(at)  # An unsigned index spares numba's test for a negative one.
    return int(np.int64(data[index]) | np.int64(data[index + np.uint64(1)]) << 8)


@helper
def _uint32(data: NDArray[np.uint8], at: int) -> int:
    return _uint16(data, at) | _uint16(data, at + 2) << 16


@kernel
def decode_structs(data: NDArray[np.uint8], count: int, stride: int, width: int, height: int) -> Decoded:
    """An array of dvs_msgs/Event: x, y, seconds, nanoseconds, polarity."""
    t, x, y, p = new_columns(count)
    kept = 0
    for index in range(count):
        at = index * stride
        # CDR aligns fields, not structs: x and y start two bytes early, right after the previous event's polarity.
        pixel = at - 2 if stride == CDR_STRIDE and index else at
        column, row = _uint16(data, pixel), _uint16(data, pixel + 2)
        t[kept] = _uint32(data, at + 4) * NS_PER_S + _uint32(data, at + 8)
        x[kept], y[kept], p[kept] = column, row, np.int8(data[at + 12]) > 0
        kept += (column < width) & (row < height)
    return (t[:kept], x[:kept], y[:kept], p[:kept]), count - kept


@kernel
def decode_mono(records: NDArray[np.int64], base_ns: int, width: int, height: int) -> Decoded:
    """Bits 31-0: ns since `base_ns`; 47-32: x; 62-48: y; 63: polarity."""
    t, x, y, p = new_columns(len(records))
    kept = 0
    for record in records:
        column, row = record >> 32 & 0xFFFF, record >> 48 & 0x7FFF
        t[kept], x[kept], y[kept], p[kept] = base_ns + (record & 0xFFFFFFFF), column, row, record < 0
        kept += (column < width) & (row < height)
    return (t[:kept], x[:kept], y[:kept], p[:kept]), len(records) - kept


@kernel
def decode_libcaer(records: NDArray[np.int64], base_ns: int, width: int, height: int) -> Decoded:
    """Bit 0: valid; 1: polarity; 16-2: y; 31-17: x; 62-32: µs since `base_ns`, which wrap."""
    t, x, y, p = new_columns(len(records))
    kept = outside = 0
    micros = UNKNOWN
    for record in records:
        micros = unwrapped(record >> 32 & 0x7FFFFFFF, micros, 31)
        column, row = record >> 17 & 0x7FFF, record >> 2 & 0x7FFF
        t[kept], x[kept], y[kept], p[kept] = base_ns + 1000 * micros, column, row, record >> 1 & 1
        inside = (column < width) & (row < height)
        kept += record & inside
        outside += record & (not inside)
    return (t[:kept], x[:kept], y[:kept], p[:kept]), outside


@kernel
def decode_dat(records: NDArray[np.int64], clock: NDArray[np.int64]) -> Columns:
    """Prophesee's DAT. Bits 31-0: µs; 45-32: x; 59-46: y; 63-60: polarity. `clock[0]` carries the µs between calls."""
    t, x, y, p = new_columns(len(records))
    for index, record in enumerate(records):
        clock[0] = unwrapped(record & 0xFFFFFFFF, clock[0], 32)
        t[index] = 1000 * clock[0]
        x[index], y[index], p[index] = record >> 32 & 0x3FFF, record >> 46 & 0x3FFF, record >> 60 > 0
    return t, x, y, p
