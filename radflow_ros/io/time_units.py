"""The unit of times in a file whose format does not fix it."""

from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise
from statistics import median

from radflow_ros.errors import RadflowError

NS_EXPONENTS = {"s": 9, "ms": 6, "us": 3, "ns": 0}

_NAMES = {
    spelling: unit
    for unit, prefixes in {"s": [""], "ms": ["m", "milli"], "us": ["u", "µ", "μ", "micro"], "ns": ["n", "nano"]}.items()
    for prefix in prefixes
    for spelling in (prefix + ending for ending in ("s", "sec", "secs", "second", "seconds"))
}
_UNIX_SECONDS = (10**9, 4 * 10**9)  # the years 2001 to 2096
_EVENTS_FOR_A_RATE = 200
_REAL_RATES = (10, 10**10)  # events a second
# Milliseconds have three decimals, or at most six, and pass for seconds at a thousandth of the true rate.
_LEAST_RATE_BY_DECIMALS = ((3, 20_000), (6, 500))
_ASK = "give --time-unit s, ms, us or ns"


def unit_named(words: Iterable[str]) -> str | None:
    return next((_NAMES[word] for word in words if word in _NAMES), None)


def checked_unit(name: str) -> str:
    if (unit := unit_named([name.lower()])) is None:
        raise RadflowError(f"{name!r} is no unit of time: {_ASK}")
    return unit


def infer_unit(times: list[Decimal], stated: str | None) -> str:
    """The stated unit, or the only one that the file's first times fit. Refuses one that makes their rate absurd."""
    times = sorted(times)
    middle, density = times[len(times) // 2], _density(times)
    unit = stated or _evident_unit(times, middle, density)
    if unit is None:
        raise RadflowError(f"the unit of times such as {middle} is not clear: {_ASK}")
    if density is not None:
        rate = density * 10 ** (9 - NS_EXPONENTS[unit])
        if not _REAL_RATES[0] <= rate <= _REAL_RATES[1]:
            raise RadflowError(
                f"with times in {unit} there would be {rate:.2g} events a second, which is absurd: {_ASK}"
            )
    return unit


def _density(times: list[Decimal]) -> float | None:
    """Events a unit, if there are enough to tell. The median over tenths of them passes over strays and gaps."""
    if len(times) < _EVENTS_FOR_A_RATE:
        return None
    step = len(times) // 10
    span = median(float(later - time) for time, later in pairwise(times[::step]))
    return step / span if span else None


def _evident_unit(times: list[Decimal], middle: Decimal, density: float | None) -> str | None:
    for unit in ("us", "ns"):  # Unix time in s or ms has the size of an ordinary uptime in µs or ns.
        if _UNIX_SECONDS[0] <= middle.scaleb(NS_EXPONENTS[unit] - 9) < _UNIX_SECONDS[1]:
            return unit
    if not abs(middle) < _UNIX_SECONDS[1]:
        return None
    fractions = [round(time % 1, 9) for time in times if abs(time) < _UNIX_SECONDS[1]]
    if not any(fractions):
        written_with_decimals = "." in str(middle) or "E-" in str(middle)
        return "s" if written_with_decimals and times[0] == times[-1] else None
    for decimals, least_rate in _LEAST_RATE_BY_DECIMALS:
        if density is not None and density < least_rate and all(part == round(part, decimals) for part in fractions):
            return "s" if middle >= _UNIX_SECONDS[0] else None
    return "s"
