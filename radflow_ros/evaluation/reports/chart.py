"""A trace as a line chart."""

from __future__ import annotations

from io import BytesIO

from radflow_ros.evaluation.evaluated_model import DIS, LABELS, OURS
from radflow_ros.evaluation.reports.pictures import Picture
from radflow_ros.evaluation.reports.results import Trace

_COLOURS = {OURS: "#0b62c4", DIS: "#d0610a"}


def chart(trace: Trace) -> Picture:
    from matplotlib.figure import Figure  # It takes half a second to import, and most runs draw no chart.

    figure, png = Figure(figsize=(9, 2.6), layout="constrained"), BytesIO()
    axes = figure.subplots()
    for method, values in trace.values.items():
        axes.plot(trace.times, values, label=LABELS.get(method, method), color=_COLOURS.get(method, "grey"), lw=1.2)
    axes.set(xlabel=trace.clock, ylabel=trace.unit, ylim=(0, None))
    axes.grid(color="#e2e2e2")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncol=len(trace.values), frameon=False)
    figure.savefig(png, format="png", dpi=100)
    return Picture(f"{trace.unit} against {trace.clock}", png.getvalue())
