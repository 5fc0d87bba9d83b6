"""Rows of numbers to arrays, exactly: epoch seconds with nine decimals do not fit a float."""

import numpy as np
from numpy.typing import NDArray

from radflow_ros.io.limits import MAX_TIME_NS
from radflow_ros.kernels.jit import kernel

T, X, Y, P, UNUSED = range(5)
NOT_A_NUMBER = -(1 << 63)

_NEWLINE, _SPACE, _TAB, _QUOTE, _APOSTROPHE, _COMMA, _POINT, _PLUS, _MINUS, _ZERO = b"\n \t\"',.+-0"
_LOWER_E, _HASH, _PERCENT = b"e#%"
_LOWER_CASE = 0x20
_FULL = ((1 << 63) - 10) // 10  # A further digit could overflow this.
_POWERS = 10 ** np.arange(19, dtype=np.int64)
_TRUE, _FALSE, _ON, _OFF = (int.from_bytes(word, "big") for word in (b"true", b"false", b"on", b"off"))


@kernel
def _digits(text: NDArray[np.uint8], at: int, end: int) -> tuple[int, int, int]:
    """Read digits with one decimal point or comma: their value, its power of ten, and where they end (-1 if none)."""
    value = power = count = 0
    in_decimals = False
    while at < end:
        digit = text[at] - _ZERO
        if 0 <= digit <= 9:
            count += 1
            if value < _FULL:
                value = value * 10 + digit
                power -= in_decimals
            else:
                power += not in_decimals
        elif (text[at] == _POINT or text[at] == _COMMA) and not in_decimals:
            in_decimals = True
        else:
            break
        at += 1
    return value, power, at if count else -1


@kernel
def _number(text: NDArray[np.uint8], at: int, end: int, scale: int) -> int:
    """The number in text[at:end], times 10**scale, rounded."""
    sign = -1 if text[at] == _MINUS else 1
    value, power, at = _digits(text, at + (text[at] == _MINUS or text[at] == _PLUS), end)
    if 0 <= at < end - 1 and text[at] | _LOWER_CASE == _LOWER_E:
        mark = text[at + 1]
        exponent, decimals, at = _digits(text, at + 1 + (mark in (_MINUS, _PLUS)), end)
        if decimals or exponent > 999:
            return NOT_A_NUMBER
        power += -exponent if mark == _MINUS else exponent
    if at != end:
        return NOT_A_NUMBER
    power += scale
    if power < -18 or value == 0:
        return 0
    if power < 0:
        return sign * ((value // _POWERS[-power - 1] + 5) // 10)
    if power > 18 or value > MAX_TIME_NS // _POWERS[power]:
        return NOT_A_NUMBER
    return sign * value * _POWERS[power]


@kernel
def _polarity(text: NDArray[np.uint8], at: int, end: int) -> int:
    thousandths = _number(text, at, end, 3)
    if thousandths == 1000 or thousandths == 0 or thousandths == -1000:
        return thousandths // 1000
    word = 0
    for index in range(at, min(end, at + 6)):
        word = word << 8 | text[index] | _LOWER_CASE
    return 1 if word in (_TRUE, _ON) else 0 if word in (_FALSE, _OFF) else NOT_A_NUMBER


@kernel
def _is_padding(byte: int) -> bool:
    return byte in (_SPACE, _TAB, _QUOTE, _APOSTROPHE)


@kernel
def _field(text: NDArray[np.uint8], at: int, delimiter: int) -> tuple[int, int, int]:
    """The start and end of the field at `at`, without padding or quotes, and the place of the byte that ends it."""
    blanks = delimiter == _SPACE
    while blanks and (text[at] == _SPACE or text[at] == _TAB):
        at += 1
    start, quoted = at, False
    while text[at] != _NEWLINE and (quoted or not (text[at] == delimiter or (blanks and text[at] == _TAB))):
        quoted ^= text[at] == _QUOTE
        at += 1
    end = at
    while start < end and _is_padding(text[start]):
        start += 1
    while start < end and _is_padding(text[end - 1]):
        end -= 1
    return start, end, at


@kernel
def parse_rows(
    text: NDArray[np.uint8], at: int, delimiter: int, roles: NDArray[np.int64], time_scale: int, rows: NDArray[np.int64]
) -> tuple[int, int, int]:
    """Fill `rows` (4 x N: t times 10**time_scale, x, y, p) from `text`, which must end with a newline.

    `roles` says what each column holds. Empty rows, and comments after an event, are passed over. Returns the count
    of rows, the start of the first line that is no event (or the end of the text), and the column at fault in it.
    """
    count = 0
    while at < len(text):
        line, column, found, filled, fault = at, 0, 0, 0, -1
        while True:
            start, end, at = _field(text, at, delimiter)
            if start < end and (text[start] == _HASH or text[start] == _PERCENT) and found == 4:
                while text[at] != _NEWLINE:
                    at += 1
            elif start < end:
                filled += 1
                if column >= len(roles):
                    return count, line, column
                role = roles[column]
                if role != UNUSED:
                    scale = time_scale if role == T else 0
                    value = _polarity(text, start, end) if role == P else _number(text, start, end, scale)
                    if value == NOT_A_NUMBER:
                        return count, line, column
                    rows[role, count] = value
                    found += 1
            elif fault < 0 and column < len(roles) and roles[column] != UNUSED:
                fault = column
            column += 1
            at += 1
            if text[at - 1] == _NEWLINE:
                break
        if found == 4:
            count += 1
        elif filled:
            return count, line, fault if fault >= 0 else column
    return count, at, 0
