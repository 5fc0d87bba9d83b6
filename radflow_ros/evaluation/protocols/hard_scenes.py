"""Scores the hard scenes: is the flow either right, doubted by its sigma, or withheld?"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from radflow_ros.datasets.hard_scenes import scenes
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.metrics import streamed
from radflow_ros.evaluation.reports.results import Results, Table, progress
from radflow_ros.simulation.composer import SceneMix
from radflow_ros.simulation.random_scenes import random_clip

SHAKEN = (30, 0.5, 100, 0.5)  # for `scenes.vibration`: half a pixel at 30 Hz
BOARD, NOISE = "test_events_2", ("test_data_libcaer_rollover", "test_data_evt3_trigger")


def evaluate_hard_scenes(evaluated: EvaluatedModel, recordings: Path | None = None) -> Results:
    real = dict(_real_figures(evaluated, recordings)) if recordings else {}
    figures = dict(progress(_simulated_figures(evaluated), "figure")) | real
    protocol = {
        "scenes": f"346x260, from a simulator that training does not use; scored after {streamed.SETTLING} s",
        "wrong_pixels": "the fraction of all pixels that are off by over 3 sigma and a quarter of the speed",
        **evaluated.protocol(),
    }
    table = Table("Figures", ["figure", "value"], [[name.replace("_", " "), value] for name, value in figures.items()])
    return Results("Hard scenes", figures, protocol, [table], [])


def recording_named(folder: Path, name: str) -> Path:
    if found := sorted(folder.rglob(name)):
        return found[0]
    raise RadflowError(f"{folder} holds no {name}: docs/evaluation.md lists the recordings that --recordings needs")


def board_fractions(evaluated: EvaluatedModel, recordings: Path) -> list[float]:
    return streamed.valid_fractions(evaluated, recording_named(recordings, BOARD))


def noise_fraction(evaluated: EvaluatedModel, recordings: Path) -> float:
    return max(float(np.mean(streamed.valid_fractions(evaluated, recording_named(recordings, name)))) for name in NOISE)


def _simulated_figures(evaluated: EvaluatedModel) -> Iterator[tuple[str, float]]:
    for scene in (scenes.stripes, scenes.fence, scenes.siding, scenes.lone_edge, scenes.moving_object):
        yield f"wrong_pixels_{scene.__name__}", streamed.wrong_pixels(evaluated, scene())
    yield "wrong_pixels_vibration", streamed.wrong_pixels(evaluated, scenes.vibration(*SHAKEN))
    grain = scenes.siding(0.4)
    for name, film in {"checkerboard": scenes.checkerboard(), "brick": scenes.brick(), "grain": grain}.items():
        yield f"pixels_with_flow_{name}", streamed.pixels_with_flow(evaluated, film)
    for hz in (50, 100):
        yield f"pixels_with_flow_flicker_{hz}_hz", streamed.pixels_with_flow(evaluated, scenes.flicker(hz))
    yield "px_per_s_error_grain", streamed.error_at_events(evaluated, grain)
    yield "px_per_s_error_sparse", streamed.error_at_events(evaluated, scenes.sparse())
    yield "mask_cost", _mask_cost(evaluated)


def _real_figures(evaluated: EvaluatedModel, recordings: Path) -> Iterator[tuple[str, float]]:
    board = board_fractions(evaluated, recordings)
    yield "events_with_flow_board_mean", float(np.mean(board))
    yield "events_with_flow_board_10th_percentile", float(np.quantile(board, 0.1))
    yield "events_with_flow_noise", noise_fraction(evaluated, recordings)


def _mask_cost(evaluated: EvaluatedModel) -> float:
    """The error with NaN as zero flow, over the dense error, on 30 random scenes. Each estimate's is capped at 1."""
    errors = [
        np.array([np.where(valid, error, speed).sum(), error.sum()]) / speed.sum()
        for number in range(1000, 1030)
        for error, speed, valid in streamed.dense_errors(
            evaluated, random_clip(0, number, SceneMix(objects=1, still=0)), after=0.075
        )
        if speed.mean() > 1
    ]
    return float(np.divide(*np.minimum(errors, 1).mean(axis=0)))
