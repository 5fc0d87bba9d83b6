"""Scores an MVSEC sequence."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

import numpy as np

from radflow_ros.datasets.displacement import displacement, event_mask, lengths
from radflow_ros.datasets.mvsec.sequence import MvsecSequence
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.replay import Replay
from radflow_ros.evaluation.reports import published
from radflow_ros.evaluation.reports.pictures import against_truth
from radflow_ros.evaluation.reports.results import Figures, Results, Trace, flattened, method_table, progress
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.grid import Floats

OUTLIER_PX, OUTLIER_SHARE = 3, 0.05
_COLUMNS = {"aee": "AEE (px)", "outliers": "over 3 px (%)", "outliers_3px_5percent": "over 3 px and 5% (%)"}


def evaluate_mvsec(evaluated: EvaluatedModel, sequence: MvsecSequence) -> Results:
    replay = Replay(sequence.recording, evaluated.estimator(sequence.size))
    trace = Trace(sequence.name, "AEE (px)", "s from the first sample", 4 * evaluated.pictures)
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(_COLUMNS)))
    for start_ns, end_ns, truth, valid in progress(sequence.intervals(), "sample", len(sequence.spans)):
        result, events = replay.over(start_ns, end_ns)
        scored = valid & event_mask(events, sequence.size) if sequence.preset.event_mask else valid
        if not scored.any() or not replay.reaches(start_ns, end_ns):
            continue
        found = {method: displacement(flow, end_ns - start_ns) for method, flow in evaluated.flows(result).items()}
        errors = {method: sample_errors(field[scored], truth[scored]) for method, field in found.items()}
        for method, figures in errors.items():
            sums[method] += figures
        seconds, aee = (end_ns - sequence.spans[0][0]) / NS_PER_S, {method: of[0] for method, of in errors.items()}
        trace.add(seconds, aee, partial(against_truth, found, truth, scored, "px"))
    if not (samples := len(trace.times)):
        raise RadflowError("no sample has both events and valid ground truth: give two files of one sequence")
    means = {method: dict(zip(_COLUMNS, (total / samples).tolist(), strict=True)) for method, total in sums.items()}
    empty = len(sequence.spans) - samples
    title = f"Mean of {samples} samples" + (f"; {empty} more have no pixel to score" if empty else "")
    return Results(
        f"MVSEC {sequence.name}",
        {**flattened(means), "samples": samples, "empty_samples": empty},
        {**_protocol(sequence), **evaluated.protocol()},
        [method_table(title, means, _COLUMNS)],
        [trace],
        [published.MVSEC],
    )


def sample_errors(found: Floats, truth: Floats) -> tuple[float, float, float]:
    """AEE, and the percentage of outliers by either rule, of (N, 2) displacements."""
    error = lengths(found - truth)
    far = error > OUTLIER_PX
    return float(error.mean()), 100 * far.mean(), 100 * (far & (error > OUTLIER_SHARE * lengths(truth))).mean()


def _protocol(sequence: MvsecSequence) -> Figures:
    preset, (rows, columns) = sequence.preset, sequence.area
    return {
        "preset": preset.name,
        "sequence": sequence.name,
        "dt": "the ground truth's own intervals" if preset.native else sequence.dt,
        "range": str(sequence.range or "whole"),
        "rows": f"{rows.start}:{rows.stop}",
        "columns": f"{columns.start}:{columns.stop}",
        "event_mask": preset.event_mask,
        "valid_truth": f"finite, with {'both components' if preset.both_components else 'a component'} other than zero",
        "outliers": "percent of pixels whose endpoint error is over 3 px",
        "averaging": "over each sample's pixels, then over the samples that have any",
    }
