"""What an evaluation found, ready to be shown as text, JSON or a report."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tqdm import tqdm

from radflow_ros.evaluation.evaluated_model import LABELS, OURS
from radflow_ros.evaluation.reports.pictures import Picture

Item = TypeVar("Item")
Cell = str | int | float | None
Figures = dict[str, Any]


@dataclass(frozen=True)
class Table:
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def cells(self) -> list[list[str]]:
        return [list(self.head), *([_shown(cell) for cell in row] for row in self.rows)]

    def markdown(self) -> str:
        cells = [[_as_text(cell) for cell in row] for row in self.cells()]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        rows = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells]
        return "\n".join([f"### {_as_text(self.title)}", "", *rows, *(["", self.note] if self.note else []), ""])


class Trace:
    """One figure over time for each method, and pictures of a few evenly spread moments."""

    def __init__(self, title: str, unit: str, clock: str, moments: int) -> None:
        self.title, self.unit, self.clock = title, unit, clock  # `clock` labels the time axis.
        self.times: list[float] = []
        self.values: dict[str, list[float]] = {}
        self.moments: list[tuple[float, list[Picture]]] = []
        self._most, self._stride = moments, 1

    def add(self, time: float, values: Mapping[str, float], draw: Callable[[], list[Picture]]) -> None:
        """`draw` is called at once, or not at all."""
        self.times.append(time)
        for method, value in values.items():
            self.values.setdefault(method, []).append(value)
        if self._most and len(self.times) % self._stride == 0:
            self.moments.append((time, draw()))
            if len(self.moments) > self._most:
                self.moments, self._stride = self.moments[1::2], 2 * self._stride


@dataclass(frozen=True)
class Results:
    title: str
    figures: Figures
    protocol: Figures
    tables: list[Table]
    traces: list[Trace]
    published: list[Table] = field(default_factory=list)  # others' figures, for the report alone

    def json(self) -> str:
        return json.dumps(_without_nan({**self.figures, "protocol": self.protocol}), indent=2)

    def text(self) -> str:
        lines = [self.title]
        for table in self.tables:
            cells = table.cells()
            first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
            rows = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells]
            lines += ["", table.title, *rows, *filter(None, [table.note])]
        lines += ["", *(f"{name}: {value}" for name, value in self.protocol_rows())]
        # Names come from files, and must not reach the terminal as control codes.
        return "\n".join("".join(letter if letter.isprintable() else "?" for letter in line) for line in lines)

    def protocol_rows(self) -> list[tuple[str, str]]:
        return [(name.replace("_", " "), _shown(value)) for name, value in self.protocol.items()]


def progress(items: Iterable[Item], unit: str, total: int | None = None) -> Iterable[Item]:
    """Shows a progress bar, on a terminal."""
    return tqdm(items, unit=f" {unit}s", total=total, delay=1, leave=False, disable=None)


def flattened(by_method: Mapping[str, Mapping[str, float]]) -> Figures:
    """Our figures under plain names, such as `aee`, and the others' as `dis_aee` and `zero_flow_aee`."""
    return {
        name if method == OURS else f"{method}_{name}": value
        for method, figures in by_method.items()
        for name, value in figures.items()
    }


def method_table(title: str, by_method: Mapping[str, Mapping[str, float]], columns: Mapping[str, str]) -> Table:
    """One row per method. `columns` gives each figure's heading."""
    rows: list[list[Cell]] = [[LABELS[method], *(of[name] for name in columns)] for method, of in by_method.items()]
    return Table(title, ["method", *columns.values()], rows)


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}" if math.isfinite(value) else "-"
    return "-" if value is None else str(value)


def _as_text(words: str) -> str:
    """Users name runs and files, and a name must not become markup or a control code."""
    printable = "".join(letter if letter.isprintable() else " " for letter in words)
    return re.sub(r"[\\|<>\[\]*`&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable)


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, so it becomes null."""
    if isinstance(value, dict):
        return {name: _without_nan(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
