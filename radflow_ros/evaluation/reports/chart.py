"""A trace as an SVG line chart."""

from __future__ import annotations

import math
from html import escape

import numpy as np

from radflow_ros.evaluation.evaluated_model import DIS, LABELS, OURS
from radflow_ros.evaluation.reports.results import Trace

WIDTH, HEIGHT = 900, 230
LEFT, RIGHT, TOP, BOTTOM = 50, 885, 30, 190  # the plot's edges
MOST_POINTS = 800  # More are averaged in groups.
_COLOURS = {OURS: "#0b62c4", DIS: "#d0610a"}


def chart(trace: Trace) -> str:
    times, lines = _grouped(trace.times), {method: _grouped(values) for method, values in trace.values.items()}
    across, up = _ticks(times[-1], 10), _ticks(max(line.max() for line in lines.values()), 5)
    xs = np.interp(times, across[[0, -1]], [LEFT, RIGHT])
    parts = [_text(LEFT, 16, trace.unit, "start"), _text((LEFT + RIGHT) / 2, HEIGHT - 4, trace.clock, "middle")]
    for value, x in zip(across, np.linspace(LEFT, RIGHT, len(across)), strict=True):
        parts.append(_text(x, BOTTOM + 17, f"{value:g}", "middle"))
    for value, y in zip(up, np.linspace(BOTTOM, TOP, len(up)), strict=True):
        parts += [f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="#e2e2e2"/>', _text(LEFT - 6, y + 4, f"{value:g}", "end")]
    for place, (method, line) in enumerate(reversed(lines.items())):
        colour, ys = _COLOURS.get(method, "#777"), np.interp(line, up[[0, -1]], [BOTTOM, TOP])
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.6"/>')
        parts.append(_text(RIGHT - 90 * place, 16, f"— {LABELS[method]}", "end", colour))
    label = escape(f"{trace.title}: {trace.unit} against {trace.clock}")
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{label}" font-size="13">{"".join(parts)}</svg>'


def _grouped(values: list[float]) -> np.ndarray:
    return np.array([group.mean() for group in np.array_split(values, min(len(values), MOST_POINTS))])


def _ticks(largest: float, most: int) -> np.ndarray:
    """Round numbers from zero to at least `largest`."""
    largest = max(0.9999 * largest, 1e-9)  # Rounding error is worth no further tick.
    power = 10.0 ** math.floor(math.log10(largest / most))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power * most >= largest)
    return step * np.arange(math.ceil(largest / step) + 1)


def _text(x: float, y: float, words: str, anchor: str, colour: str = "#444") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'
