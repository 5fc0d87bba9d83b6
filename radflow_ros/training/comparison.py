"""Before and after: did training on a recording help?"""

from __future__ import annotations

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
from radflow_ros.training.data.samples import sample
from radflow_ros.training.data.windows import Window
from radflow_ros.training.networks.estimate import Network
from radflow_ros.training.networks.filters import resized
from radflow_ros.training.validation import MEANINGS, Validation, reported

MOST_WINDOWS, PICTURED = 100, 3
HELD_OUT_MEANINGS = {"fwl": "FWL (higher is better)", "rsat": "RSAT (lower is better)"}
ELSEWHERE = "its error on simulated scenes rose by over 10%"
Figures = dict[str, float]


def compared(
    before: Network, after: Network, batcher: Batcher, held_out: list[Path], validation: Validation
) -> Results:
    """Its title is the verdict."""
    networks, paths = {"before": before, "after": after}, held_out[:: -(-len(held_out) // MOST_WINDOWS)]
    figures, pictures = {}, {}
    for name, network in networks.items():
        sharpness, pictures[name] = _on_recording(network, batcher, paths, name)
        figures[name] = sharpness | validation(network)
    trace = Trace("Held-out windows", "", "of the held-out windows", PICTURED)
    trace.moments = [(i + 1, shown + pictures["after"][i][1:]) for i, shown in pictures["before"].items()]
    tables = [
        Table(title, ["", *networks], [_row(key, words, figures) for key, words in meanings.items()])
        for title, meanings in (
            ("The held-out part of the recording", HELD_OUT_MEANINGS),
            ("Simulated scenes", MEANINGS),
        )
    ]
    faults = _faults(figures["before"], figures["after"])
    protocol = {
        "held_out": f"{len(paths)} windows from the recording's end, the same for both, each from a cold start",
        "flow": "where the network is confident and it is large against sigma; elsewhere zero",
        "simulated": "random scenes and sensors with exact truth, which training does not draw",
        "caution": "FWL and RSAT need no truth, but reward much what training itself does",
    }
    return Results(
        verdict(figures["before"], figures["after"]), {**figures, "worse": faults}, protocol, tables, [trace]
    )


def verdict(before: Figures, after: Figures) -> str:
    faults = _faults(before, after)
    is_sharper = after["fwl"] > 1.01 * before["fwl"] or after["rsat"] < 0.99 * before["rsat"]
    if is_sharper and faults == [ELSEWHERE]:
        return "The adapted model is better on your recording, but WORSE on simulated scenes: keep it to this camera."
    if faults:
        return f"The adapted model is WORSE: {'; '.join(faults)}. Keep the model that you started from."
    if is_sharper:
        return (
            "The adapted model is better on the held-out part of the recording, and has not lost on simulated scenes."
        )
    return "The adapted model is no better on the held-out part of the recording. Keep the model that you started from."


def _faults(before: Figures, after: Figures) -> list[str]:
    """The margins are about what two equally good runs differ by."""

    def rose(name: str, factor: float = 1, step: float = 0) -> bool:
        return name in before and not after[name] <= factor * before[name] + step

    def fell(name: str, factor: float) -> bool:
        return name in before and not after[name] >= factor * before[name]

    found = {
        "it lines up the held-out events less well": fell("fwl", 0.99) or rose("rsat", 1.01),
        ELSEWHERE: rose("camera", 1.1) or rose("objects", 1.1),
        "it gives flow for fewer moving events": fell("coverage", 0.95),
        "it takes more noise and flicker for motion": rose("false_motion", step=0.02),
        "its sigma has drifted": rose("error_over_sigma", 1.25) or fell("error_over_sigma", 0.8),
    }
    return [words for words, holds in found.items() if holds]


def _row(key: str, words: str, figures: dict[str, Figures]) -> list[Cell]:
    return [words, *(of.get(key) for of in figures.values())]


def _on_recording(
    network: Network, batcher: Batcher, paths: Sequence[Path], name: str
) -> tuple[Figures, dict[int, list[Picture]]]:
    scores, pictures = [], {}
    pictured = {(2 * i + 1) * len(paths) // (2 * PICTURED) for i in range(PICTURED)}
    for i, window in enumerate(map(Window.load, paths)):
        batch, estimate = batcher.cold_start(network, [sample(window, batcher.grid)])
        trust = resized(estimate.trust, estimate.flow.shape[2:])
        shown = reported(estimate.flow, estimate.log_sigma.exp(), trust, batch.inputs.extent)
        field = (estimate.flow * shown)[0].cpu().numpy()
        flow = cv2.resize(cv2.merge(list(field)), window.size) * np.multiply(window.size, NS_PER_S / window.span_ns)
        flow = flow.astype(np.float32)
        scores.append((fwl(window.events, flow), rsat(window.events, flow)))
        if i in pictured:
            views = without_truth({OURS: flow}, window.events)
            renamed = (caption.replace(f"{LABELS[OURS]}'s flow", f"the flow {name}") for caption, _ in views)
            pictures[i] = [
                Picture(text.replace(LABELS[OURS], name), png) for text, (_, png) in zip(renamed, views, strict=True)
            ]
    return dict(zip(HELD_OUT_MEANINGS, np.nanmean(scores, axis=0).tolist(), strict=True)), pictures
