"""Which column of a table is which, and what counts as a polarity. One rule serves text, HDF5, NumPy and MATLAB."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import MAX_SIDE

T, X, Y, P, UNUSED = range(5)  # the roles of columns
POLARITIES = "a polarity (0, 1 or -1)"

_ROLES = {
    **dict.fromkeys(("t", "ts", "time", "times", "timestamp", "timestamps", "stamp"), T),
    **dict.fromkeys(("x", "xs", "col", "column"), X),
    **dict.fromkeys(("y", "ys", "row"), Y),
    **dict.fromkeys(("p", "ps", "pol", "polarity", "polarities", "sign", "on"), P),
}
_USUAL_ORDERS = [[T, X, Y, P], [X, Y, T, P], [X, Y, P, T], [T, P, X, Y]]
_WRAPPED_MINUS_ONES = (2**8 - 1, 2**16 - 1, 2**32 - 1, 2**64 - 1)  # -1 as unsigned types store it


def words(name: str) -> list[str]:
    """In lower case, without digits: "timeStamp_us" gives time, stamp and us."""
    return re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def role_of(name: str) -> int:
    return min((_ROLES[word] for word in words(name) if word in _ROLES), default=UNUSED)


def is_complete(roles: Sequence[int]) -> bool:
    return sorted(role for role in roles if role != UNUSED) == [T, X, Y, P]


def named_roles(names: Sequence[str]) -> list[int] | None:
    """None unless t, x, y and p are each named once. Plain names, such as `t`, win over those such as `t_offset`."""
    plain = [_ROLES.get(name.lower(), UNUSED) for name in names]
    return next(filter(is_complete, (plain, [role_of(name) for name in names])), None)


def given_roles(columns: str | Sequence[str], width: int) -> list[int]:
    """From the option --columns."""
    if isinstance(columns, str):
        columns = list(columns) if re.fullmatch("[txyp_-]+", columns.lower()) else re.split(r"\s*[,; ]\s*", columns)
    roles = [role_of(name.lower()) for name in columns]
    if not is_complete(roles) or len(roles) != width:
        raise RadflowError(f"--columns must name all {width} columns: t, x, y and p once each, and _ for any other")
    return roles


def inferred_roles(columns: Sequence[NDArray]) -> list[int]:
    """The one usual order that the first rows' values fit. In all of those orders, x comes before y."""
    if len(columns) != 4:
        raise RadflowError(f"it has {len(columns)} columns and no header: name them, as in --columns t,x,y,_,p")
    fitting = [order for order in _USUAL_ORDERS if all(map(fits, order, columns))]
    has_fractions = [bool((column != np.round(column)).any()) for column in columns]
    if len(fitting) > 1 and has_fractions.count(True) == 1:
        fitting = [order for order in fitting if order.index(T) == has_fractions.index(True)]
    if len(fitting) == 1 or (fitting and fitting[0] == _USUAL_ORDERS[0]):
        return fitting[0]
    if not any(fits(P, column) for column in columns):
        raise RadflowError(f"none of its columns is {POLARITIES}: convert that column, or check --columns")
    raise RadflowError("the order of its columns is not clear: name them, as in --columns t,x,y,p")


def fits(role: int, values: NDArray) -> bool:
    """Whether a column could have this role. A few faulty values are allowed."""
    if role == P:
        return bool(is_polarity(values).sum() >= 0.99 * len(values))
    if role == T:  # Rows are compared over a distance, so that events slightly out of order do not count.
        distance = max(1, len(values) // 8)
        return bool((values[distance:] < values[:-distance]).sum() <= 1 + 0.15 * len(values))
    return bool((~(np.abs(values.astype(np.float64)) < MAX_SIDE)).sum() <= 1 + 0.25 * len(values))


def is_polarity(values: NDArray) -> NDArray[np.bool_]:
    """ON is 1. OFF is 0 or -1, also where an unsigned type has made a large number of the -1."""
    valid = (values == 1) | (values == 0) | (values == -1)
    return valid if valid.all() else valid | np.isin(values.astype(np.float64), np.array(_WRAPPED_MINUS_ONES, float))


def is_on(polarities: NDArray) -> NDArray[np.bool_]:
    on = polarities == 1
    if len(on) and not on.any() and polarities.min() != polarities.max():  # 255 may well be meant as ON.
        pair = f"{float(polarities.min()):.10g} and {float(polarities.max()):.10g}"
        raise RadflowError(f"its polarities are {pair}, so it is not clear which is ON: save ON as 1")
    return on
