"""Working out a text file's delimiter, columns, unit and sensor size from its first lines."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import MAX_SIDE, Size
from radflow_ros.io.columns import UNUSED, P, T, X, Y, fits, given_roles, inferred_roles, is_complete, role_of, words
from radflow_ros.io.time_units import unit_named

_DELIMITERS = "\t;|, "  # Commas come late, because between any of the others they are decimal.
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_VALUE = re.compile(r"[+\u2212-]?[.,]?\d[\d.,]*(e[+-]?\d+)?|true|false|on|off", re.IGNORECASE)
_POLARITY_WORDS = {"true": "1", "on": "1", "false": "0", "off": "0"}
_EMPTY = re.compile(r"[\s,;|\"\x1a]*")
# A spreadsheet's error in the first cell, such as #DIV/0!, is no comment.
_COMMENT = re.compile(r"[\s\"\ufeff]*(#(?![A-Z/0]+[!?]|N/A)|%|//|```)")
_SIZES = (
    r"x@(?P<w>\d+).*y@(?P<h>\d+)",  # faery's header
    r"^\W*(?P<w>\d+)[\s,;|\"]+(?P<h>\d+)\W*$",
    r"(?<![\d.])(?P<w>\d{2,4})\s*[x×]\s*(?P<h>\d{2,4})(?!\d)",
    r"(?:size|geometry|resolution)\W+(?P<w>\d+)\W+(?P<h>\d+)",
    r"(?s)^(?=.*?width\W+(?P<w>\d+))(?=.*?height\W+(?P<h>\d+))",
)
_MAX_PREAMBLE_LINES = 1000
_SAMPLE_ROWS = 2000


class NotEventText(RadflowError):
    """The file has no rows of events. It may be of another format."""


@dataclass(frozen=True)
class Layout:
    first_row: int  # index of the first line that holds an event
    delimiter: str  # a space stands for any run of blanks
    roles: list[int]  # of each column
    has_polarity_words: bool  # such as True and False
    unit: str | None  # if the user or the file states it
    size: Size | None


def split(line: str, delimiter: str) -> list[str]:
    """The fields of a line, without quotes, padding, a comment or empty ones at the end."""
    line = unicodedata.normalize("NFKC", line[:10_000]).rstrip().replace("\0", "?").partition(" #")[0]
    fields = line.split() if delimiter == " " else next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    fields = [field.strip().strip("\"'\ufeff") for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def plain_number(field: str) -> str:
    """With a decimal point, an ASCII minus sign, and a polarity as a digit."""
    return _POLARITY_WORDS.get(field.strip().lower(), field.replace(",", ".").replace("\u2212", "-"))


def holds_no_event(line: str) -> bool:
    """An empty row, a comment, or a header, which files that were joined together repeat."""
    if line[:1].isdigit():
        return False
    return bool(_EMPTY.fullmatch(line) or _COMMENT.match(line)) or {T, X, Y, P} <= set(map(role_of, words(line)))


def find_layout(lines: list[str], time_unit: str | None, columns: str | Sequence[str] | None) -> Layout:
    first_row, delimiter = _first_row(lines)
    rows = [split(line, delimiter) for line in lines[first_row : first_row + _SAMPLE_ROWS]]
    width = len(rows[0])
    fields = list(zip(*(row for row in rows if len(row) == width and _is_row(row)), strict=True))
    values = [np.array([_value(field) for field in column]) for column in fields]
    first_row = _first_faulty_row(lines[:first_row], delimiter, width)
    preamble = [line[:1000].rstrip() for line in lines[:first_row]]
    header = _header(preamble, delimiter, values)
    if columns:
        roles = given_roles(columns, width)
    else:
        roles = [role_of(name) for name in header[:width]] if header else inferred_roles(values)
    times, polarities = fields[roles.index(T)], fields[roles.index(P)]
    unit = time_unit or (unit_named(words(header[roles.index(T)])) if header else None) or _unit_stated(preamble)
    if not any(_NUMBER.fullmatch(plain_number(time)) for time in times):
        raise RadflowError(f"the time {times[0][:40]!r} is no plain number: save it without separators")
    if unit in ("us", "ns") and _may_be_grouped(times):
        raise RadflowError(
            f"the mark in times such as {max(times, key=len)} may be decimal or divide thousands: save them without it"
        )
    return Layout(first_row, delimiter, roles, polarities[0].isalpha(), unit, _size_stated(preamble))


def _value(field: str) -> float:
    return float(number) if _NUMBER.fullmatch(number := plain_number(field)) else 0.0


def _count_values(fields: list[str]) -> int:
    return sum(bool(_VALUE.fullmatch(field)) for field in fields)


def _is_row(fields: list[str]) -> bool:
    return _count_values(fields) >= max(4, len(fields) / 2 + 0.5)


def _first_faulty_row(preamble: list[str], delimiter: str, width: int) -> int:
    """The first line that looks like an event with one bad value, which must not pass for a title. Else the end."""
    for index, line in enumerate(preamble):
        fields = split(line, delimiter)
        if not _COMMENT.match(line) and len(fields) <= width and _count_values(fields) >= 3:
            return index
    return len(preamble)


def _may_be_grouped(times: Sequence[str]) -> bool:
    """Whether they look as a spreadsheet shows whole numbers: 3,811."""
    grouped = all(re.fullmatch(r"0|[1-9]\d{0,2}([.,]\d{3})?", time) for time in times)
    return grouped and not all(map(str.isdigit, times))


def _first_row(lines: list[str]) -> tuple[int, str]:
    for index, line in enumerate(lines[:_MAX_PREAMBLE_LINES]):
        if not _COMMENT.match(line):
            for delimiter in _DELIMITERS:
                if _is_row(split(line, delimiter)):
                    return index, delimiter
    raise NotEventText("found no events: expected rows of four numbers, such as `t x y p`")


def _header(preamble: list[str], delimiter: str, values: list[NDArray]) -> list[str] | None:
    """The names of the columns, from the last line before the events that has them all."""
    width = len(values)
    for line in reversed(preamble):
        text = re.sub(r"^[\s\"]*[#%/]+[^:,;\t(\[]*:|^\s*[#%/]+", "", line).strip(" ")  # "# columns: t x y p"
        text = re.sub(r" *[(\[][^)\]]*", lambda note: note[0].replace(" ", "_"), text)  # "time (float s)" is one name.
        for separator in (delimiter, *_DELIMITERS):
            names = split(text, separator)
            if not is_complete([role_of(name) for name in names]):
                continue
            if len(names) >= width and all(role_of(name) == UNUSED for name in names[width:]):
                return names
            if not _COMMENT.match(line):
                hint = ": if its commas are decimal, save it with semicolons; otherwise name every column"
                raise RadflowError(
                    f"the header names {len(names)} columns, but the first row has {width}{hint * (len(names) < width)}"
                )
            # A remark may name the columns among other words. It counts if the values agree.
            names = [name for name in names if role_of(name) != UNUSED]
            if len(names) == width and all(map(fits, map(role_of, names), values)):
                return names
    return None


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
