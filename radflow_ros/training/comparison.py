"""Compares a model before and after it was adapted to a recording."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from radflow_ros.evaluation.evaluated_model import LABELS, OURS
from radflow_ros.evaluation.metrics.sharpness import fwl, rsat
from radflow_ros.evaluation.reports.pictures import Picture, without_truth
from radflow_ros.evaluation.reports.results import Cell, Results, Table, Trace
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.training.data.batches import Batcher
from radflow_ros.training.data.samples import to_sample
from radflow_ros.training.data.windows import TrainingWindow
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.networks.interface import Network
from radflow_ros.training.validation import DESCRIPTIONS, Validation, has_flow

MOST_WINDOWS, PICTURED = 100, 3  # held-out windows that are scored, and that are shown
HELD_OUT_DESCRIPTIONS = {"fwl": "FWL (higher is better)", "rsat": "RSAT (lower is better)"}
LESS_SHARP = "it sharpens the held-out events less"
KEEP = "Keep the model that you started from."
Scores = dict[str, float]


def compared(
    before: Network, after: Network, batcher: Batcher, held_out: list[Path], validation: Validation
) -> Results:
    """The title of the results is the conclusion."""
    networks, paths = {"before": before, "after": after}, held_out[:: -(-len(held_out) // MOST_WINDOWS)]
    figures, pictures = {}, {}
    for name, network in networks.items():
        sharpness, pictures[name] = _on_recording(network, batcher, paths, name)
        figures[name] = sharpness | validation(network)
    trace = Trace("Held-out windows", "", "of the held-out windows", PICTURED)
    trace.moments = [(i + 1, shown + pictures["after"][i][1:]) for i, shown in pictures["before"].items()]
    tables = [
        Table(title, ["", *networks], [_row(key, words, figures) for key, words in descriptions.items()])
        for title, descriptions in (
            ("The held-out part of the recording", HELD_OUT_DESCRIPTIONS),
            ("Simulated scenes", DESCRIPTIONS),
        )
    ]
    regressions = _regressions(figures["before"], figures["after"])
    protocol = {
        "held_out": f"{len(paths)} windows from the recording's end, the same for both, each from a cold start",
        "flow": "where the network is confident and the speed exceeds sigma; elsewhere zero",
        "simulated": "random scenes and sensors with exact truth, which training never sees",
        "caution": "FWL and RSAT measure sharpness, which training itself rewards; they do not measure accuracy",
    }
    title = conclusion(figures["before"], figures["after"])
    return Results(title, {**figures, "worse": regressions}, protocol, tables, [trace])


def conclusion(before: Scores, after: Scores) -> str:
    """Says only what was measured. The recording has no ground truth, and wrong flow can sharpen its events too."""
    is_sharper = after["fwl"] > 1.01 * before["fwl"] or after["rsat"] < 0.99 * before["rsat"]
    if regressions := _regressions(before, after):
        is_sharper &= LESS_SHARP not in regressions  # FWL and RSAT can disagree.
        despite = ", although it sharpens the held-out events more" if is_sharper else ""
        return f"The adapted model scores WORSE{despite}: {'; '.join(regressions)}. {KEEP}"
    if is_sharper:
        return (
            "The adapted model sharpens the held-out events more, with no clear loss on simulated scenes. "
            "Its accuracy on your recording was not measured: check it against ground truth, if you have any."
        )
    return f"The adapted model does not sharpen the held-out events more. {KEEP}"


def _regressions(before: Scores, after: Scores) -> list[str]:
    """Each margin is about the difference between two equally good runs."""

    def rose(name: str, factor: float = 1, step: float = 0) -> bool:
        return name in before and not after[name] <= factor * before[name] + step

    def fell(name: str, factor: float) -> bool:
        return name in before and not after[name] >= factor * before[name]

    def miscalibration(scores: Scores) -> float:
        ratio = scores.get("error_over_sigma", 1)
        return max(ratio, 1 / ratio) if ratio else math.inf

    found = {
        LESS_SHARP: fell("fwl", 0.99) or rose("rsat", 1.01),
        "its error on simulated scenes rose by over 10%": rose("camera", 1.1) or rose("objects", 1.1),
        "it gives flow for fewer moving events": fell("coverage", 0.95),
        "it takes more noise and flicker for motion": rose("false_motion", step=0.02),
        "its sigma is further from its error": not miscalibration(after) <= 1.25 * miscalibration(before),
    }
    return [words for words, applies in found.items() if applies]


def _row(key: str, words: str, figures: dict[str, Scores]) -> list[Cell]:
    return [words, *(of.get(key) for of in figures.values())]


def _on_recording(
    network: Network, batcher: Batcher, paths: Sequence[Path], name: str
) -> tuple[Scores, dict[int, list[Picture]]]:
    scores, pictures = [], {}
    pictured = {(2 * i + 1) * len(paths) // (2 * PICTURED) for i in range(PICTURED)}
    for i, window in enumerate(map(TrainingWindow.load, paths)):
        batch, estimate = batcher.cold_start(network, [to_sample(window, batcher.grid)])
        logit = resized(estimate.confidence_logit, estimate.flow.shape[2:])
        valid = has_flow(estimate.flow, estimate.log_sigma.exp(), logit, batch.inputs.extent)
        field = (estimate.flow * valid)[0].cpu().numpy()
        flow = cv2.resize(cv2.merge(list(field)), window.size) * np.multiply(window.size, NS_PER_S / window.span_ns)
        flow = flow.astype(np.float32)
        scores.append((fwl(window.events, flow), rsat(window.events, flow)))
        if i in pictured:
            views = without_truth({OURS: flow}, window.events)
            renamed = (caption.replace(f"{LABELS[OURS]}'s flow", f"the flow {name}") for caption, _ in views)
            pictures[i] = [
                Picture(text.replace(LABELS[OURS], name), png) for text, (_, png) in zip(renamed, views, strict=True)
            ]
    return dict(zip(HELD_OUT_DESCRIPTIONS, np.nanmean(scores, axis=0).tolist(), strict=True)), pictures
