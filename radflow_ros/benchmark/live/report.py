"""A benchmark's measurement in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from radflow_ros.errors import RadflowError

if TYPE_CHECKING:
    from radflow_ros.benchmark.live.measurement import Measurement

_AFTERMATH_SECONDS = 2.0  # What is sent this soon after a burst does not count towards normal latency.
_NORMAL_PERCENTILE = 95


def report(measurement: Measurement) -> dict[str, str]:
    """Rows of a table. Latency leaves out the bursts, and the seconds after each."""
    if not measurement.arrivals or not measurement.reports:
        raise RadflowError("the node published no flow: run for longer, or check the recording with `radflow info`")
    seconds, last = measurement.ended_at - measurement.began_at, measurement.reports[-1]
    median, p99 = 1000 * np.percentile(_calm_latencies(measurement), [50, 99])
    events_per_second, published = (
        np.mean([float(each[f"{name}_per_second"]) for each in measurement.reports]) for name in ("events", "estimates")
    )
    drops = {key.removeprefix("drops."): value for key, value in last.items() if key.startswith("drops.")}
    rows = {
        "input": f"{last['size']}, {events_per_second / 1e6:.2f} Mev/s taken in, for {seconds:.0f} s",
        "model": f"{last['precision']} on {last['device']}",
        "output rate": f"{len(measurement.arrivals) / seconds:.1f} Hz received, {published:.1f} Hz published",
        "latency": f"median {median:.1f} ms, 99th percentile {p99:.1f} ms",
        "CPU": f"{100 * measurement.cpu_seconds / seconds:.0f}% of a core; {measurement.idle_share:.1%} when idle",
        "first flow": f"{measurement.start_seconds:.1f} s after the start",
        "memory": f"{measurement.peak_bytes / 1e6:.0f} MB at its peak",
        "stages": _stages(measurement.reports),
        "drops": ", ".join(f"{cause} {number}" for cause, number in drops.items()) or "none",
    }
    return rows | _soak_rows(measurement) if measurement.bursts else rows


def recovery_seconds(measurement: Measurement) -> list[float]:
    """From each burst's end until flow for later events first arrives with normal latency; infinite if none did."""
    normal = np.percentile(_calm_latencies(measurement), _NORMAL_PERCENTILE)
    sent, received = np.array(measurement.arrivals).T
    return [
        float(received[(sent > burst.ended_at) & (received - sent <= normal)].min(initial=np.inf)) - burst.ended_at
        for burst in measurement.bursts
        if burst.ended_at + _AFTERMATH_SECONDS <= measurement.ended_at
    ]


def _calm_latencies(measurement: Measurement) -> np.ndarray:
    sent, received = np.array(measurement.arrivals).T
    calm = np.ones(len(sent), bool)
    for burst in measurement.bursts:
        calm &= (sent < burst.began_at) | (sent > burst.ended_at + _AFTERMATH_SECONDS)
    return (received - sent)[calm]


def _stages(reports: list[dict[str, str]]) -> str:
    names = dict.fromkeys(key for each in reports for key in each if key.endswith("_ms"))
    return ", ".join(
        f"{name.removesuffix('_ms')} {np.median([float(each[name]) for each in reports if name in each]):.2f} ms"
        for name in names
        if name not in ("window_ms", "latency_ms")
    )


def _soak_rows(measurement: Measurement) -> dict[str, str]:
    bursts, resident = measurement.bursts, measurement.resident_bytes
    rate = sum(burst.events for burst in bursts) / sum(burst.ended_at - burst.began_at for burst in bursts)
    parts = np.array_split(resident, min(10, len(resident)))
    rows = {
        "memory over time": f"{' '.join(f'{np.median(part) / 1e6:.0f}' for part in parts)} MB",
        "bursts": f"{len(bursts)}, sent at {rate / 1e6:.1f} Mev/s",
    }
    if recoveries := recovery_seconds(measurement):
        rows["recovery"] = f"median {np.median(recoveries):.3f} s, worst {max(recoveries):.3f} s"
        rows["after each burst"] = f"{' '.join(f'{seconds:.2f}' for seconds in recoveries)} s"
    return rows
