"""Compares a model before and after it was adapted to a recording, and decides which of the two the user gets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from radflow_ros.datasets.displacement import lengths
from radflow_ros.evaluation.evaluated_model import LABELS, OURS
from radflow_ros.evaluation.metrics.sharpness import fwl, rsat
from radflow_ros.evaluation.reports.pictures import Picture, without_truth
from radflow_ros.evaluation.reports.results import Cell, Results, Table, Trace
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.grid import Floats
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.data.windows import LABEL_SHAPE, TrainingWindow
from radflow_ros.training.torch_model import TorchModel
from radflow_ros.training.validation import DESCRIPTIONS, Validation

MOST_WINDOWS, PICTURED = 40, 3  # held-out windows that are scored, and that are shown
# The fractions of the weights' change that are tried. Part of the way often keeps most of the gain, and loses less.
SHARES = (1.0, 0.7, 0.4)
LEAST_GAIN = 0.02  # of the error against hindsight
WORST_ERROR = 2.0  # A window counts as this at most. Wrong flow is worse than none, which scores 1.
HELD_OUT_DESCRIPTIONS = {
    "hindsight": "relative error against hindsight",
    "fwl": "FWL (higher is better)",
    "rsat": "RSAT (lower is better)",
}
Scores = dict[str, float]


def chosen(
    start: Checkpoint, trained: Checkpoint, held_out: list[Path], validation: Validation, device: torch.device
) -> tuple[Checkpoint, Results]:
    """The adapted weights if they pass every check, or else `start`. The title of the results is the conclusion."""
    paths = held_out[:: -(-len(held_out) // MOST_WINDOWS)]
    figures, pictures = {}, {}

    def score(name: str, checkpoint: Checkpoint) -> None:
        model = TorchModel(checkpoint, device)
        on_recording, pictures[name] = _on_recording(model, paths, name)
        figures[name] = on_recording | validation(model.module)

    score("before", start)
    for share in SHARES:
        score("after", candidate := _part_way(start, trained, share))
        if not (faults := objections(figures["before"], figures["after"])):
            break
    trace = Trace("Held-out windows", "", "of the held-out windows", PICTURED)
    trace.moments = [(i + 1, shown + pictures["after"][i][1:]) for i, shown in pictures["before"].items()]
    tables = [
        Table(title, ["", *figures], [_row(key, words, figures) for key, words in descriptions.items()])
        for title, descriptions in (
            ("The held-out part of the recording", HELD_OUT_DESCRIPTIONS),
            ("Simulated scenes", DESCRIPTIONS),
        )
    ]
    protocol = {
        "after": f"{share:.0%} of the way from the first weights to the trained ones",
        "held_out": f"{len(paths)} windows from the recording's end, each through the estimator from a cold start",
        "hindsight": "model-made labels, from the windows before and after each; they are not ground truth",
        "simulated": "random scenes and sensors with exact truth, which training never sees",
    }
    outcome = {"worse": faults, "share": 0.0 if faults else share}
    results = Results(conclusion(figures["before"], figures["after"]), figures | outcome, protocol, tables, [trace])
    return start if faults else candidate, results


def conclusion(before: Scores, after: Scores) -> str:
    """Says only what was measured: the recording has no ground truth."""
    if faults := objections(before, after):
        return f"The model is UNCHANGED, since the adapted one did not pass: {'; '.join(faults)}."
    gain, cost = 1 - after["hindsight"] / before["hindsight"], after["error"] / before["error"] - 1
    return (
        f"The model is adapted. On the held-out part, its error against hindsight is {gain:.0%} lower. On simulated "
        f"scenes of other sensors, its error changes by {cost:+.0%}."
    )


def objections(before: Scores, after: Scores) -> list[str]:
    """Each margin is about the difference between two equally good runs. A figure that is not a number fails."""

    def rose(name: str, factor: float = 1, step: float = 0) -> bool:
        return name in before and not after[name] <= factor * before[name] + step

    def fell(name: str, factor: float) -> bool:
        return name in before and not after[name] >= factor * before[name]

    def miscalibration(scores: Scores) -> float:
        ratio = scores.get("error_over_sigma", 1)
        return max(ratio, 1 / ratio) if ratio else math.inf

    if math.isnan(before["hindsight"]):
        return ["the recording's last part has too little motion to check it on"]
    found = {
        "its error against hindsight did not fall": rose("hindsight", 1 - LEAST_GAIN),
        "it sharpens the held-out events less": fell("fwl", 0.97) or rose("rsat", 1.03),
        "its error on simulated scenes rose by over 10%": rose("error", 1.1),
        "it gives flow for fewer moving events": fell("coverage", 0.95),
        "it takes more noise and flicker for motion": rose("false_motion", step=0.02),
        "its sigma is further from its error": not miscalibration(after) <= 1.25 * miscalibration(before),
    }
    return [words for words, applies in found.items() if applies]


def _part_way(start: Checkpoint, trained: Checkpoint, share: float) -> Checkpoint:
    weights = {
        name: start.weights[name].lerp(tensor, share)
        if name in start.weights and tensor.is_floating_point()
        else tensor
        for name, tensor in trained.weights.items()
    }
    return replace(trained, weights=weights, history=[*trained.history[:-1], trained.history[-1] | {"share": share}])


def _row(key: str, words: str, figures: dict[str, Scores]) -> list[Cell]:
    return [words, *(of.get(key) for of in figures.values())]


def _on_recording(model: TorchModel, paths: Sequence[Path], name: str) -> tuple[Scores, dict[int, list[Picture]]]:
    """Through the estimator, whose search for a window's length can go wrong where the network alone does not."""
    scores, pictures = [], {}
    pictured = {(2 * i + 1) * len(paths) // (2 * PICTURED) for i in range(PICTURED)}
    for i, window in enumerate(map(TrainingWindow.load, paths)):
        estimator = FlowEstimator(window.size, model=model)
        estimator.add(window.events)
        flow = np.nan_to_num(estimator.estimate_at(window.span_ns).flow)
        scores.append((_error(window, flow), fwl(window.events, flow), rsat(window.events, flow)))
        if i in pictured:
            views = without_truth({OURS: flow}, window.events)
            renamed = (caption.replace(f"{LABELS[OURS]}'s flow", f"the flow {name}") for caption, _ in views)
            pictures[i] = [
                Picture(text.replace(LABELS[OURS], name), png) for text, (_, png) in zip(renamed, views, strict=True)
            ]
    means = np.ma.masked_invalid(scores).mean(axis=0).filled(math.nan)
    return dict(zip(HELD_OUT_DESCRIPTIONS, means.tolist(), strict=True)), pictures


def _error(window: TrainingWindow, flow: Floats) -> float:
    """Relative to the label's speed, at the recent events that have a label."""
    if window.truth is None:
        return math.nan
    events, (width, height) = window.recent, window.size
    rows, columns = events.y.astype(int) * LABEL_SHAPE[0] // height, events.x.astype(int) * LABEL_SHAPE[1] // width
    label = window.truth[2:, rows, columns].T * np.multiply(window.size, NS_PER_S / window.span_ns)
    speed = np.nansum(lengths(label))
    return min(np.nansum(lengths(flow[events.y, events.x] - label)) / speed, WORST_ERROR) if speed else math.nan
