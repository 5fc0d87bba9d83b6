"""Lines of text to columns of numbers, through NumPy's CSV reader."""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radflow_ros.io.columns import POLARITIES, UNUSED, P, T, X, Y, is_polarity
from radflow_ros.io.readers.text.layout import Layout, plain_number, split
from radflow_ros.io.time_units import NS_PER, is_time

_TYPES = {X: np.float64, Y: np.float64, P: np.float64, UNUSED: "U1"}
_FLOAT64_NS = 1 << 49  # Up to this time, six days, a float64 is good to an eighth of a nanosecond.


def parse(lines: list[str], layout: Layout, unit: str) -> list[NDArray] | None:
    """t, x, y and p as written. None unless each line is empty, or an event in plain numbers."""

    def in_float64(some: list[str]) -> list[NDArray] | None:
        columns = _parsed(some, layout, unit, np.float64)
        return columns if columns and np.abs(columns[0]).max() * NS_PER[unit] < _FLOAT64_NS else None

    # Unix time in ns needs 61 bits. A long double has 64 on x86-64 and 113 on 64-bit ARM Linux, but is slow to parse.
    return (in_float64(lines[:1]) and in_float64(lines)) or _parsed(lines, layout, unit, np.longdouble)


def _parsed(lines: list[str], layout: Layout, unit: str, time_type: type) -> list[NDArray] | None:
    if not any(map(str.strip, lines)):
        return None
    if layout.delimiter != "," and "," in lines[-1]:
        lines = [line.replace(",", ".") for line in lines]
    fields = [(str(index), _TYPES.get(role, time_type)) for index, role in enumerate(layout.roles)]
    converters: Any = {layout.roles.index(P): plain_number} if layout.has_polarity_words else None
    try:
        table = np.loadtxt(lines, fields, None, layout.delimiter.strip(" ") or None, converters, ndmin=1, encoding=None)
    except ValueError:
        return None
    t, x, y, p = (table[str(layout.roles.index(role))] for role in (T, X, Y, P))
    return [t, x, y, p] if (is_time(t, unit) & np.isfinite(x) & np.isfinite(y) & is_polarity(p)).all() else None


def parse_until_fault(lines: list[str], layout: Layout, unit: str) -> tuple[list[NDArray] | None, int]:
    """Slower than `parse`, but it takes quotes, comments and padding. Also returns how many lines were good."""
    tidy = [_tidied(line, layout) for line in lines]
    if columns := parse(tidy, layout, unit):
        return columns, len(lines)
    count = bisect_left(range(len(lines)), True, key=lambda last: parse(tidy[: last + 1], layout, unit) is None)
    return parse(tidy[:count], layout, unit), count


def fault_in(line: str, layout: Layout, unit: str) -> str:
    """Why a line is no event."""
    fields, count = split(line, layout.delimiter), len(layout.roles)
    for index, (field, role) in enumerate(zip(fields, layout.roles, strict=False)):
        among_zeros = ["0"] * index + [plain_number(field)] + ["0"] * (count - index - 1)
        if role != UNUSED and not parse([layout.delimiter.join(among_zeros)], layout, unit):
            wanted = {T: "a time", P: POLARITIES}.get(role, "a coordinate")
            return f"{field[:40]!r} is not {wanted}"
    return f"expected {count} values, but {line.strip()[:60]!r} has {len(fields)}"


def _tidied(line: str, layout: Layout) -> str:
    fields, count = split(line, layout.delimiter), len(layout.roles)
    if len(fields) > count and not fields[count].startswith(("#", "%")):
        return "?"
    fields += [""] * (count - len(fields))
    numbers = ("_" if role == UNUSED else plain_number(fields[at]) or "?" for at, role in enumerate(layout.roles))
    return layout.delimiter.join(numbers)
