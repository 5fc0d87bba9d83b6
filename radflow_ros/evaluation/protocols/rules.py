"""An ablation of the estimator: each rule is switched off in turn, on the input that it exists for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from radflow_ros.datasets.displacement import lengths
from radflow_ros.datasets.hard_scenes import scenes
from radflow_ros.datasets.hard_scenes.camera import SIZE, Film
from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.metrics import streamed
from radflow_ros.evaluation.protocols.clips import evaluate_clips, load_clip, streamed_error
from radflow_ros.evaluation.protocols.hard_scenes import SHAKEN, board_fractions, noise_fraction, recording_named
from radflow_ros.evaluation.reports.results import Results, Table, progress
from radflow_ros.flow.tuning import TUNING
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.clips import drive
from radflow_ros.simulation.poses import placement
from radflow_ros.simulation.rigid import wander
from radflow_ros.simulation.scene import Layer, Scene
from radflow_ros.simulation.textures import SIDE

Measure = Callable[[EvaluatedModel], float]
CLIPS = "ecd_shapes_rotation", "evbench_pan_tilt", "mvsec_indoor_flying1", "atis_pipe", "ecd_slider_depth_frames"


class Rule(NamedTuple):
    constant: str  # of `Tuning`
    off: Any  # the value that switches the rule off
    title: str  # of the measure
    measure: Measure


def evaluate_rules(evaluated: EvaluatedModel, recordings: Path | None = None, constants: Sequence[str] = ()) -> Results:
    rules = _simulated_rules() + (_real_rules(recordings) if recordings else [])
    known = dict.fromkeys(rule.constant for rule in rules)
    if unknown := set(constants) - set(known):
        raise RadflowError(f"no rule has {min(unknown)!r}: choose from {', '.join(known)}, or give --recordings")
    rows = []
    for rule in progress([rule for rule in rules if rule.constant in (constants or known)], "rule"):
        usual = rule.measure(evaluated)
        with patch.dict(vars(TUNING), {rule.constant: rule.off}):
            rows.append((rule.constant, rule.title, usual, rule.measure(evaluated)))
    head = ["constant", "measure", "with", "without"]
    figures = {"rules": [dict(zip(head, row, strict=True)) for row in rows]}
    return Results("The estimator's rules", figures, evaluated.protocol(), [Table("Ablation", head, rows)], [])


def _simulated_rules() -> list[Rule]:
    error, wrong = streamed.relative_error, streamed.wrong_pixels
    fast_object = _on(partial(error, slowest=150), scenes.moving_object, 50, 800, 30, 1.0)
    slow_scene = _on(partial(error, fastest=150), scenes.moving_object, 120, 400, 20)
    return [
        Rule("cold_factors", (1,), "error, fine fence", _on(error, scenes.fence, 6)),
        Rule("refit_ratio", 1e9, "error, start to 1000 px/s", _on(error, scenes.sudden_start, 1000, 0.21, 0.3)),
        Rule("rate_surge", 1e9, "error, start to 300 px/s", _on(error, scenes.sudden_start)),
        Rule("second_factors", (5,), "error, fast object", fast_object),
        Rule("second_factors", (1 / 6, 1 / 18), "error, slow scene", slow_scene),
        Rule("min_end_speed", 0, "error, tremor", _on(error, scenes.vibration, 8, 1.5, 150, 0.6)),
        Rule("confident_correlation", -9, "wrong pixels, object", _on(wrong, scenes.moving_object)),
        Rule("gain_at_full_travel", -9, "pixels five times too fast, bars", _aliased_pixels),
        Rule("slow_neighbours", 9, "wrong pixels, dots", _on(wrong, scenes.sparse)),
        Rule("hole_radius", 0, "pixels without flow, drive", _holes),
        Rule("line_ratios", (-3, -2), "wrong pixels, lone edge", _on(wrong, scenes.lone_edge)),
        Rule("vibration_px", 1e9, "wrong pixels, vibration", _on(wrong, scenes.vibration, *SHAKEN)),
        Rule("velocity_memory", 1e9, "error over sigma, steady", _on(streamed.error_over_sigma, scenes.plain)),
        Rule("correction", 0, "error, room", _room_error),
    ]


def _real_rules(recordings: Path) -> list[Rule]:
    def clip(name: str) -> Measure:
        return partial(_clip_error, path=recording_named(recordings, name) / "truth.npz")

    def board(evaluated: EvaluatedModel) -> float:
        return float(np.quantile(board_fractions(evaluated, recordings), 0.1))

    def clips(evaluated: EvaluatedModel) -> float:
        return float(evaluate_clips(evaluated, recordings).figures["relative_error"])

    return [
        *(Rule(name, 0, "events with flow, board", board) for name in ("lost_ratio", "stopped_rate", "slow_sigma")),
        Rule("min_gain", -9, "events with flow, noise", partial(noise_fraction, recordings=recordings)),
        Rule("confident_sigma", 0, "error, real clips", clips),
        *(Rule("correction", 0, f"error, {name}", clip(name)) for name in CLIPS),
    ]


def _on(metric: Callable[[EvaluatedModel, Film], float], scene: Callable[..., Film], *arguments: float) -> Measure:
    filmed = cache(partial(scene, *arguments))
    return lambda evaluated: metric(evaluated, filmed())


def _aliased_pixels(evaluated: EvaluatedModel) -> float:
    """The fraction of pixels at over five times the true speed, on slanted bars of 14 px, from a cold start."""
    line = np.sin(2 * np.pi * np.arange(SIDE) * 36 / SIDE).clip(-0.5, 0.5).astype(np.float32)
    bars = Layer(np.tile(line, (SIDE, 1)), lambda time: placement((40 * time, 380 * time), 1, 0.744), 1.5)
    clip = Clip(Scene((240, 180), [bars]), 0.15, 570)
    results = streamed.estimates(evaluated, clip.events(), clip.size, after=0)
    return float(np.mean([(lengths(result.flow) > 1900).mean() for result in results]))


def _holes(evaluated: EvaluatedModel) -> float:
    """The fraction of pixels without flow, in the middle ninth of the demo's drive."""
    results = streamed.estimates(evaluated, drive(SIZE, 1).events(), SIZE)
    return float(np.mean([np.isnan(result.sigma[87:173, 115:230]).mean() for result in results]))


def _room_error(evaluated: EvaluatedModel) -> float:
    rows = streamed.dense_errors(evaluated, wander(SIZE, 1.5, 21).clip, after=0.25)
    return float(np.mean([error.sum() / speed.sum() for error, speed, _ in rows]))


def _clip_error(evaluated: EvaluatedModel, path: Path) -> float:
    return streamed_error(evaluated, load_clip(path))
