"""The unit and precision of a table's times. One rule serves text, HDF5, NumPy and MATLAB."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from radflow_ros.errors import RadflowError
from radflow_ros.io.limits import MAX_TIME_NS

NS_PER = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EVENTS_TO_JUDGE = 200  # Fewer events say too little about their rate and precision to be refused.
MAX_EVENTS_AT_ONE_TIME = 1 << 21  # two for each pixel of an HD sensor

_NAMES = {
    spelling: unit
    for unit, prefixes in {"s": [""], "ms": ["m", "milli"], "us": ["u", "µ", "μ", "micro"], "ns": ["n", "nano"]}.items()
    for prefix in prefixes
    for spelling in (prefix + ending for ending in ("s", "sec", "secs", "second", "seconds"))
}
_UNIX_NS = (10**18, 4 * 10**18)  # the years 2001 to 2096
_POSSIBLE_RATES = (10, 10**10)  # events a second
# A camera that sees motion gives more events a second than this. With times read in too large a unit, the rate seems
# a thousand times lower, and so stays below it.
_BUSY_RATE = 20_000
_TIMES_FOR_A_RATE = 10
_COARSEST_FLOAT_NS = 100_000
_ASK = "give --time-unit s, ms, us or ns"
_EXPORT = "export them again as float64 or integers"


def unit_named(words: Iterable[str]) -> str | None:
    return next((_NAMES[word] for word in words if word in _NAMES), None)


def checked_unit(name: str) -> str:
    if (unit := unit_named([name.lower()])) is None:
        raise RadflowError(f"{name!r} is no unit of time: {_ASK}")
    return unit


def find_unit(blocks: Iterable[NDArray], stated: str | None, usual: str | None = None) -> str:
    """The stated unit, or else the one that the first times show. Refuses times that no camera could have given.

    `usual` is the unit of the file's layout. Other tools copy layouts, so it counts only if the times agree with it.
    """
    times, counts, unit = np.empty(0), np.empty(0, np.int64), stated
    for sample in _growing_samples(blocks):
        times, counts = np.unique(sample, return_counts=True)
        unit = stated or _evident_unit(times, counts, usual)
        if unit and len(times) > _TIMES_FOR_A_RATE:
            break
    if not len(times):
        return unit or "ns"
    is_enough = counts.sum() >= _EVENTS_TO_JUDGE
    if is_enough and len(times) == 1:
        raise equal_times_error(int(counts[0]), _shown(times[0]))
    if unit is None:
        raise RadflowError(f"the unit of times such as {_shown(times[len(times) // 2])} is not clear: {_ASK}")
    if is_enough:
        if _were_float32(times, unit):
            check_precision(times.astype(np.float32), unit)
        rate = np.median(_rates(times, counts, unit))
        if not _POSSIBLE_RATES[0] <= rate <= _POSSIBLE_RATES[1]:
            raise RadflowError(
                f"with times in {unit} there would be {rate:.2g} events a second, which is absurd: {_ASK}"
            )
    return unit


def equal_times_error(count: int, time: str) -> RadflowError:
    return RadflowError(
        f"the times of {count:,} events are all equal ({time}). That happens when Unix time passes through float32, "
        f"since float32 times step by 128 s there: {_EXPORT}"
    )


def check_precision(times: NDArray, unit: str) -> None:
    """Refuse floats that have too few digits for times of their size."""
    if times.dtype.kind == "f" and len(times):
        middle = np.abs(np.sort(times[:: 1 + len(times) // 100]))
        step_ns = float(np.spacing(middle[len(middle) // 2])) * NS_PER[unit]
        if step_ns > _COARSEST_FLOAT_NS:
            raise RadflowError(f"its {times.dtype} times step by {step_ns / 1e9:.2g} s, which is too coarse: {_EXPORT}")


def is_time(times: NDArray, unit: str) -> NDArray[np.bool_]:
    """False for NaN, and for what is too large to be held in ns."""
    limit = np.array([MAX_TIME_NS / NS_PER[unit]])  # An array, so that narrow types are widened to compare.
    return (times >= -limit) & (times <= limit)


def nanoseconds(times: NDArray, unit: str) -> NDArray[np.int64]:
    tick_ns = NS_PER[unit]
    if times.dtype.kind != "f":
        return times.astype(np.int64) * tick_ns
    whole = times.astype(np.int64)
    ns = whole * tick_ns + np.rint((times - whole).astype(np.float64) * tick_ns).astype(np.int64)
    if times.dtype == np.longdouble:  # from text, and exact
        return ns
    # Cameras count whole µs. A float that misses one by no more than its own rounding error stands for it.
    micros = (ns + 500) // 1000 * 1000
    return np.where(np.abs(ns - micros) <= 3.0 * tick_ns * np.spacing(np.abs(times)).astype(np.float64), micros, ns)


def _growing_samples(blocks: Iterable[NDArray]) -> Iterator[NDArray]:
    """The first times, and then at least twice as many, until the file ends or the sample is as large as it may get."""
    parts, count, count_given = [], 0, 0
    for block in blocks:
        parts.append(block[is_time(block, "ns")])
        count += len(parts[-1])
        if count > MAX_EVENTS_AT_ONE_TIME:
            break
        if count >= max(2 * count_given, 10 * _EVENTS_TO_JUDGE):
            count_given = count
            yield np.concatenate(parts)
    if count > count_given:
        yield np.concatenate(parts)


def _evident_unit(times: NDArray, counts: NDArray, usual: str | None) -> str | None:
    """`times` are distinct and sorted, and `counts` has the number of events at each."""

    def is_unix_time(unit: str) -> bool:
        return _UNIX_NS[0] <= float(times[len(times) // 2]) * NS_PER[unit] < _UNIX_NS[1]

    def is_busy(unit: str) -> bool:
        return len(times) <= _TIMES_FOR_A_RATE or _rates(times, counts, unit).max() >= _BUSY_RATE

    for unit in ("us", "ns"):  # Whole Unix seconds or ms could as well be an ordinary uptime in µs or ns.
        if is_unix_time(unit):
            return unit
    if not _have_decimals(times, 0):
        return usual if usual and is_busy(usual) else None if times.any() else "s"
    if is_unix_time("s"):
        return "s"
    # Three decimals are what a camera's µs become in ms. Seconds would have six.
    if is_busy("s") and (len(times) <= _TIMES_FOR_A_RATE or _have_decimals(times, 3)):
        return "s"
    return None


def _have_decimals(times: NDArray, count: int) -> bool:
    """Whether any time has more than `count` decimals, beyond its float's rounding error."""
    error = np.spacing(np.abs(times if times.dtype == np.float32 else times.astype(np.float64)))
    scaled = times.astype(np.float64) * 10**count
    return bool((np.abs(scaled - np.rint(scaled)) > 3 * 10**count * error * (count > 0)).any())


def _rates(times: NDArray, counts: NDArray, unit: str) -> NDArray[np.float64]:
    """Events a second in consecutive parts of the sample, so that a stray or a gap spoils only one."""
    step = min(max(len(times) // 10, _TIMES_FOR_A_RATE), 2000, len(times) - 1)
    spans = np.diff(times[::step].astype(np.longdouble)).astype(np.float64)
    return np.diff(counts.cumsum()[::step]) / (np.maximum(spans * NS_PER[unit], 1e-3) / 1e9)


def _were_float32(times: NDArray, unit: str) -> bool:
    """Whether the times step as float32 does and lie within a µs of its values, as when it was widened or printed."""
    narrow = times.astype(np.float32)
    misses_ns = np.abs(times - narrow.astype(np.float64)) * NS_PER[unit]
    return bool((misses_ns < 1000).all() and np.diff(narrow).min() <= np.spacing(np.abs(narrow).max()))


def _shown(time: np.generic) -> str:
    return f"{float(time.item()):.16g}" if time.dtype != np.float32 else str(time)
