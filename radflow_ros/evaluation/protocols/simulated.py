"""Scores the simulated suite. Errors are relative: endpoint error over the mean true speed, so zero flow scores 1."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radflow_ros.datasets.displacement import event_mask, lengths
from radflow_ros.datasets.suite import SCORED_AT, Case, suite
from radflow_ros.evaluation.evaluated_model import LABELS, OURS, EvaluatedModel
from radflow_ros.evaluation.metrics.sigma_calibration import Values, calibration
from radflow_ros.evaluation.replay import Replay
from radflow_ros.evaluation.reports.pictures import against_truth
from radflow_ros.evaluation.reports.results import Cell, Figures, Results, Table, Trace, flattened, progress
from radflow_ros.evaluation.reports.sigma_tables import calibration_tables


class _Instant(NamedTuple):
    """One estimate's figures, at the scored pixels."""

    errors: dict[str, float]  # each method's mean
    error: Values  # ours, at those that have flow on default settings
    sigma: Values
    valid: NDArray[np.bool_]


def evaluate_simulated(evaluated: EvaluatedModel, quick: bool = False, off_centre: float = 0) -> Results:
    """Its `figures` hold `relative_error` and `valid_share`, the same under `kinds` for each kind, and `sigma`."""
    cases = suite(quick, off_centre)
    instants: dict[str, list[_Instant]] = {case.kind: [] for case in cases}
    traces = {kind: Trace(kind, "relative error", "estimates", 2 * evaluated.pictures) for kind in instants}
    for case in progress(cases, "clip"):
        instants[case.kind] += _score(evaluated, case, traces[case.kind])
    everything = [instant for of_kind in instants.values() for instant in of_kind]
    kinds = {kind: _summary(evaluated, of_kind) for kind, of_kind in instants.items()}
    overall = _summary(evaluated, everything)
    sigma = calibration(*(np.concatenate([getattr(one, name) for one in everything]) for name in ("sigma", "error")))
    rows: list[list[Cell]] = [[kind, *of.values()] for kind, of in {**kinds, "mean": overall}.items()]
    table = Table("Relative error", ["scene", *(LABELS[method] for method in evaluated.methods), "valid share"], rows)
    protocol = {
        "suite": "quick" if quick else "full",
        "clips": len(cases),
        "estimates_a_clip": len(SCORED_AT),
        "pixels": "those with a recent event, noise included; dense flow",
        "relative_error": "mean endpoint error over mean true speed, then the mean over estimates",
        "valid_share": "of those pixels, the ones that have flow on default settings",
        "sigma": "at the valid pixels; sigma and error both over the estimate's mean true speed",
        **evaluated.protocol(),
    }
    figures = {**overall, "kinds": kinds, "sigma": sigma}
    return Results("Simulated scenes", figures, protocol, [table, *calibration_tables(sigma)], list(traces.values()))


def _score(evaluated: EvaluatedModel, case: Case, trace: Trace) -> Iterable[_Instant]:
    clip = case.clip
    replay = Replay(clip.batches(), evaluated.estimator(clip.size))
    for start_ns, end_ns in case.spans:
        result, recent = replay.over(start_ns, end_ns)
        scored = event_mask(recent, clip.size)
        y, x = np.nonzero(scored)
        truth = np.zeros((*scored.shape, 2), np.float32)
        truth[y, x] = true = clip.scene.flow(end_ns / 1e9, np.column_stack([x, y]).astype(float))
        flows, speed = evaluated.flows(result), lengths(true).mean()
        errors = {method: lengths(flow[y, x] - true) / speed for method, flow in flows.items()}
        means = {method: float(error.mean()) for method, error in errors.items()}
        trace.add(len(trace.times) + 1, means, partial(against_truth, flows, truth, scored, "px/s"))
        _, sigma, valid = result.sample(x, y)
        yield _Instant(means, errors[OURS][valid], sigma[valid].astype(float) / speed, valid)


def _summary(evaluated: EvaluatedModel, instants: list[_Instant]) -> Figures:
    errors = {
        method: {"relative_error": float(np.mean([one.errors[method] for one in instants]))}
        for method in evaluated.methods
    }
    return {**flattened(errors), "valid_share": float(np.mean([one.valid.mean() for one in instants]))}
