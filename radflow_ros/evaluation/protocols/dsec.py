"""Scores DSEC's training sequences, and writes the submission for its test set."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from radflow_ros.datasets.displacement import angular_errors, displacement, lengths
from radflow_ros.datasets.dsec import DsecSequence, Span, flow_png, read_flow_png
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.evaluated_model import LABELS, OURS, EvaluatedModel
from radflow_ros.evaluation.replay import Replay
from radflow_ros.evaluation.reports import published
from radflow_ros.evaluation.reports.pictures import against_truth
from radflow_ros.evaluation.reports.results import (
    Cell,
    Figures,
    Results,
    Table,
    Trace,
    flattened,
    method_table,
    progress,
)
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.grid import Floats
from radflow_ros.io.readers.formats import open_events
from radflow_ros.io.writers.atomic import replacing

_COLUMNS = {"epe": "EPE (px)", "ae": "AE (°)", "1pe": "1PE (%)", "2pe": "2PE (%)", "3pe": "3PE (%)"}
_RECTIFICATION = "flow is estimated on raw pixels, then carried through rectify_map.h5"
Sums = NDArray[np.float64]
"""(methods, 1 + figures): the number of pixels, then each figure's sum over them."""


def evaluate_dsec(evaluated: EvaluatedModel, sequences: Sequence[DsecSequence]) -> Results:
    moments = max(4 // len(sequences), 1) * evaluated.pictures
    traces = [Trace(sequence.name, "EPE (px)", "s from the first interval", moments) for sequence in sequences]
    sums = {trace.title: _score(evaluated, sequence, trace) for sequence, trace in zip(sequences, traces, strict=True)}
    overall = _means(evaluated, np.sum(list(sums.values()), axis=0))
    each = {name: _means(evaluated, total) for name, total in sums.items()}
    rows: list[list[Cell]] = [
        [name, LABELS[method], *figures.values()] for name, means in each.items() for method, figures in means.items()
    ]
    intervals = sum(len(trace.times) for trace in traces)
    tables = [method_table(f"Over the valid pixels of {intervals} intervals", overall, _COLUMNS)]
    if len(sequences) > 1:
        tables.append(Table("By sequence", ["sequence", "method", *_COLUMNS.values()], rows))
    protocol = {
        "split": "training sequences, which are not comparable with the test set",
        "pixels": "every one with valid ground truth, pooled over the intervals; no event mask",
        "rectification": _RECTIFICATION,
        **evaluated.protocol(),
    }
    figures = {"intervals": intervals, "sequences": {name: flattened(means) for name, means in each.items()}}
    return Results("DSEC-Flow", {**flattened(overall), **figures}, protocol, tables, traces, [published.DSEC])


def write_submission(evaluated: EvaluatedModel, sequences: Sequence[DsecSequence], path: Path) -> Results:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for sequence in sequences:
            for span, found in _displacements(evaluated, sequence):
                archive.writestr(span.image.as_posix(), flow_png(found[OURS]))
    files = {sequence.name: len(sequence.spans) for sequence in sequences}
    figures: Figures = {"submission": str(path), "files": files}
    table = Table(f"Wrote {path}", ["sequence", "files"], list(files.items()))
    protocol = {"rectification": _RECTIFICATION, **evaluated.protocol()}
    return Results("DSEC-Flow submission", figures, protocol, [table], [])


def pixel_sums(found: Floats, truth: Floats) -> list[float]:
    """A row of `Sums`, for (N, 2) displacements."""
    error = lengths(found - truth)
    return [len(error), error.sum(), angular_errors(found, truth).sum(), *(100 * (error > n).sum() for n in (1, 2, 3))]


def _displacements(evaluated: EvaluatedModel, sequence: DsecSequence) -> Iterator[tuple[Span, dict[str, Floats]]]:
    """Each method's displacement over each interval, on rectified pixels."""
    rectification = sequence.rectification()
    with open_events(sequence.events, rectification.size) as recording:
        replay = Replay(recording, evaluated.estimator(recording.size))
        for span in progress(sequence.spans, "interval"):
            result, _ = replay.over(span.start_ns, span.end_ns)
            if not replay.reaches(span.start_ns, span.end_ns):
                raise RadflowError(
                    f"{sequence.events} does not cover the interval from {span.start_ns // 1000} µs: "
                    "check that it is whole, and of the same sequence as the timestamps"
                )
            flows, duration_ns = evaluated.flows(result), span.end_ns - span.start_ns
            yield span, {method: displacement(rectification.flow(flow), duration_ns) for method, flow in flows.items()}


def _score(evaluated: EvaluatedModel, sequence: DsecSequence, trace: Trace) -> Sums:
    total = np.zeros((len(evaluated.methods), 1 + len(_COLUMNS)))
    for span, found in _displacements(evaluated, sequence):
        height, width, _ = found[OURS].shape
        truth, valid = read_flow_png(span.image, (width, height))
        if valid.any():
            sums = np.array([pixel_sums(found[method][valid], truth[valid]) for method in evaluated.methods])
            total += sums
            epe = dict(zip(evaluated.methods, (sums[:, 1] / sums[:, 0]).tolist(), strict=True))
            seconds = (span.end_ns - sequence.spans[0].start_ns) / NS_PER_S
            trace.add(seconds, epe, partial(against_truth, found, truth, valid, "px"))
    if not trace.times:
        raise RadflowError(f"the flow of {sequence.name} has no valid pixel: its blue channel must be 1 at those")
    return total


def _means(evaluated: EvaluatedModel, sums: Sums) -> dict[str, dict[str, float]]:
    means = (dict(zip(_COLUMNS, row, strict=True)) for row in (sums[:, 1:] / sums[:, :1]).tolist())
    return dict(zip(evaluated.methods, means, strict=True))
