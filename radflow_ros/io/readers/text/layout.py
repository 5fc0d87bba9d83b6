"""Working out a text file's delimiter, columns, unit and sensor size from its first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import MAX_SIDE, Size
from radflow_ros.io.readers.text.rows import UNUSED, P, T, X, Y
from radflow_ros.io.time_units import infer_unit, unit_named

_DELIMITERS = "\t;|, "  # Commas come late, because between any of the others they are decimal.
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_VALUE = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?|true|false|on|off", re.IGNORECASE)
_POLARITY_WORDS = {"true": 1, "on": 1, "false": 0, "off": 0}
_ROLES = {
    **dict.fromkeys(("t", "ts", "time", "times", "timestamp", "timestamps", "stamp"), T),
    **dict.fromkeys(("x", "xs", "col", "column"), X),
    **dict.fromkeys(("y", "ys", "row"), Y),
    **dict.fromkeys(("p", "ps", "pol", "polarity", "polarities", "sign", "on"), P),
}
_SIZES = (
    r"^\W*(?P<w>\d+)[\s,;|\"]+(?P<h>\d+)\W*$",
    r"(?<![\d.])(?P<w>\d{2,4})\s*[x×]\s*(?P<h>\d{2,4})(?!\d)",
    r"(?:size|geometry|resolution)\W+(?P<w>\d+)\W+(?P<h>\d+)",
    r"(?s)^(?=.*?width\W+(?P<w>\d+))(?=.*?height\W+(?P<h>\d+))",
)
_MAX_PREAMBLE_LINES = 1000
_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Layout:
    first_row: int  # index of the first line that holds an event
    delimiter: str  # a space stands for any run of blanks
    roles: list[int]  # of each column
    unit: str
    size: Size | None


def split(line: str, delimiter: str) -> list[str]:
    """The fields of a line, without quotes, padding, a comment or empty ones at the end."""
    line = line[:10_000].replace("\0", "?").partition(" #")[0]
    fields = line.split() if delimiter == " " else next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    fields = [field.strip(" \t\"'") for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def find_layout(lines: list[str], time_unit: str | None, columns: str | Sequence[str] | None) -> Layout:
    first_row, delimiter = _first_row(lines)
    rows = [split(line, delimiter) for line in lines[first_row : first_row + _SAMPLE_ROWS]]
    width = len(rows[0])
    rows = [row for row in rows if len(row) == width and _is_row(row)]
    first_row = _first_faulty_row(lines[:first_row], delimiter, width)
    preamble = [line[:1000] for line in lines[:first_row]]
    header = _header(preamble, delimiter, width)
    if columns:
        roles = given_roles(columns, width)
    elif header:
        roles = [_role(name) for name in header]
    else:
        roles = _inferred_roles(rows)
    time_column = roles.index(T)
    if time_unit is None and header and time_column < len(header):
        time_unit = unit_named(_words(header[time_column]))
    times = [row[time_column] for row in rows if _NUMBER.fullmatch(row[time_column])]
    if not times:
        raise RadflowError(f"the time {rows[0][time_column][:40]!r} is no plain number: save it without separators")
    unit = infer_unit([_value(time) for time in times], time_unit or _unit_stated(preamble))
    if unit in ("us", "ns") and _may_be_grouped(times):
        raise RadflowError(
            f"the mark in times such as {max(times, key=len)} may be decimal or divide thousands: save them without it"
        )
    return Layout(first_row, delimiter, roles, unit, _size_stated(preamble))


def is_header(line: str) -> bool:
    return {T, X, Y, P} <= {_ROLES.get(word) for word in _words(line)}


def is_comment(line: str) -> bool:
    """A spreadsheet's error in the first cell, such as #DIV/0!, is none."""
    return bool(re.match(r"[\s\"]*(#(?![A-Z/0]+[!?]|N/A)|%|//|```)", line))


def _count_values(fields: list[str]) -> int:
    return sum(bool(_VALUE.fullmatch(field)) for field in fields)


def _is_row(fields: list[str]) -> bool:
    return _count_values(fields) >= max(4, len(fields) / 2 + 0.5)


def _first_faulty_row(preamble: list[str], delimiter: str, width: int) -> int:
    """An event with one bad value must be reported, and not passed over as a title. Without any, the preamble's end."""
    for index, line in enumerate(preamble):
        fields = split(line, delimiter)
        if not is_comment(line) and len(fields) <= width and _count_values(fields) >= 3:
            return index
    return len(preamble)


def _may_be_grouped(times: list[str]) -> bool:
    """Whether they look as a spreadsheet shows whole numbers: 3,811."""
    grouped = all(re.fullmatch(r"0|[1-9]\d{0,2}([.,]\d{3})?", time) for time in times)
    return grouped and not all(map(str.isdigit, times))


def _first_row(lines: list[str]) -> tuple[int, str]:
    for index, line in enumerate(lines[:_MAX_PREAMBLE_LINES]):
        if not is_comment(line):
            for delimiter in _DELIMITERS:
                if _is_row(split(line, delimiter)):
                    return index, delimiter
    raise RadflowError("found no events: expected rows of four numbers, such as `t x y p`")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _role(name: str) -> int:
    roles = {_ROLES[word] for word in _words(name) if word in _ROLES}
    return min(roles, default=UNUSED)


def _header(preamble: list[str], delimiter: str, width: int) -> list[str] | None:
    """The names of the columns, from the last line before the events that has them all."""
    for line in reversed(preamble):
        text = re.sub(r"^[\s\"]*[#%/]+[^:,;\t(\[]*:|^\s*[#%/]+", "", line).strip(" ")  # "# columns: t x y p"
        for separator in (delimiter, *_DELIMITERS):
            names = split(re.sub(r" +(?=[(\[])", "", text), separator)
            if sorted(role for role in map(_role, names) if role != UNUSED) == [T, X, Y, P]:
                if any(_role(name) != UNUSED for name in names[width:]):
                    raise RadflowError(f"the header names {len(names)} columns, but the first row has {width}")
                if len(names) < width:
                    raise RadflowError(
                        f"the header names {len(names)} columns, but the first row has {width}: "
                        "if its commas are decimal, save it with semicolons; otherwise name every column"
                    )
                return names
    return None


def given_roles(columns: str | Sequence[str], width: int) -> list[int]:
    if isinstance(columns, str):
        columns = list(columns) if re.fullmatch("[txyp_-]+", columns.lower()) else re.split(r"\s*[,; ]\s*", columns)
    roles = [_role(name.lower()) for name in columns]
    if sorted(role for role in roles if role != UNUSED) != [T, X, Y, P] or len(roles) != width:
        raise RadflowError(f"--columns must name all {width} columns: t, x, y and p once each, and _ for any other")
    return roles


def _value(field: str) -> Decimal:
    if _NUMBER.fullmatch(field):
        return Decimal(field.replace(",", "."))
    return Decimal(_POLARITY_WORDS.get(field.lower(), 0))


def _inferred_roles(rows: list[list[str]]) -> list[int]:
    """The one of the orders in use that the values fit: time rises, polarity is a bit, and x comes before y."""
    if len(rows[0]) != 4:
        raise RadflowError(f"it has {len(rows[0])} columns and no header: name them, as in --columns t,x,y,_,p")
    columns = [[_value(field) for field in column] for column in zip(*rows, strict=True)]

    def fits(role: int, values: list[Decimal]) -> bool:
        if role == P:
            return sum(value in (-1, 0, 1) for value in values) >= 0.99 * len(values)
        if role == T:  # Over a distance, so that events slightly out of order do not count.
            later = values[max(1, len(values) // 8) :]
            return sum(b < a for a, b in zip(values, later, strict=False)) <= 1 + 0.15 * len(values)
        return sum(not -MAX_SIDE < value < MAX_SIDE for value in values) <= 1 + 0.25 * len(values)

    orders = [[T, X, Y, P], [X, Y, T, P], [X, Y, P, T], [T, P, X, Y]]
    fitting = [order for order in orders if all(map(fits, order, columns))]
    decimal = [any(value % 1 for value in column if abs(value) < 10**19) for column in columns]
    if len(fitting) > 1 and decimal.count(True) == 1:
        fitting = [order for order in fitting if order.index(T) == decimal.index(True)]
    if len(fitting) == 1 or (fitting and fitting[0] == orders[0]):
        return fitting[0]
    raise RadflowError("the order of its columns is not clear: name them, as in --columns t,x,y,p")


def _unit_stated(preamble: list[str]) -> str | None:
    """From a remark such as "timestamps in microseconds" or "time unit: us"."""
    remark = r"\b(?:time(?:stamps?)?|t)[ _]*(?:(?:is |are )?in |units?\W+|[(\[])(\w+)"
    return unit_named(re.findall(remark, "\n".join(preamble).lower()))


def _size_stated(preamble: list[str]) -> Size | None:
    for pattern in _SIZES:
        for text in (*preamble, "\n".join(preamble)):
            match = re.search(pattern, text, re.IGNORECASE)
            if match and all(1 < int(side) <= MAX_SIDE for side in match.groups()):
                return int(match["w"]), int(match["h"])
    return None
