"""Flow beyond the fixed suite: by speed and sensor size, from a cold start, and sigma on other kinds of scene."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from radflow_ros.datasets.suite import suite
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.metrics.sigma_calibration import Values, calibration
from radflow_ros.evaluation.reports.results import Cell, Figures, Table, progress
from radflow_ros.evaluation.reports.sigma_tables import calibration_tables
from radflow_ros.events.batch import NS_PER_S, Size
from radflow_ros.flow.grid import r_max
from radflow_ros.flow.result import FlowResult
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.clips import drive, steady
from radflow_ros.simulation.composer import SceneMix
from radflow_ros.simulation.random_scenes import random_clip
from radflow_ros.simulation.rigid import wander

SIZES = ((128, 128), (346, 260), (640, 480), (1280, 720))
SPEEDS = (10, 100, 1000, 10_000)  # px/s
Section = tuple[Figures, list[Table]]


def by_speed_and_sensor(evaluated: EvaluatedModel, quick: bool) -> Section:
    errors = {
        f"{size[0]}x{size[1]}": {str(speed): _pan_and_roll(evaluated, size, speed) for speed in SPEEDS}
        for size in progress(SIZES[:1] if quick else SIZES, "sensor")
    }
    rows: list[list[Cell]] = [[sensor, *by_speed.values()] for sensor, by_speed in errors.items()]
    head = ["sensor", *(f"{speed} px/s" for speed in SPEEDS)]
    return {"pan_and_roll": errors}, [Table("Relative error on a pan with a roll", head, rows)]


def streaming_against_cold(evaluated: EvaluatedModel, quick: bool) -> Section:
    cases = suite(quick)[:: 6 if quick else 1]
    streaming, cold = np.mean([_last_errors(evaluated, case.clip) for case in progress(cases, "clip")], axis=0).tolist()
    table = Table("Relative error of the suite's last estimates", ["streaming", "cold start"], [[streaming, cold]])
    return {"last_estimates": {"streaming": streaming, "cold": cold}}, [table]


def sigma_beyond_the_suite(evaluated: EvaluatedModel, quick: bool) -> Section:
    size, seconds = SIZES[1], 0.4 if quick else 1.5
    sets = {  # Training draws its random scenes from other seeds.
        "random_scenes": [random_clip(0, number, SceneMix(still=0)) for number in range(3 if quick else 150)],
        "rooms_and_a_drive": [drive(size, seconds)]
        + [wander(size, seconds, seed).clip for seed in range(20, 21 if quick else 23)],
    }
    figures, tables = {}, []
    for name, clips in sets.items():
        pairs = [pair for clip in progress(clips, "clip") for pair in _sigmas_and_errors(evaluated, clip)]
        figures[name] = calibration(*np.hstack([np.empty((2, 0)), *pairs]))
        for table in calibration_tables(figures[name]):
            tables.append(
                Table(f"{name.replace('_', ' ').capitalize()}: {table.title}", table.head, table.rows, table.note)
            )
    return {"sigma": figures}, tables


def _relative_error(result: FlowResult, clip: Clip) -> float:
    """At the newest events, noise included. NaN counts as zero flow."""
    events = result.events[:: len(result.events) // 5000 + 1]
    truth = clip.scene.flow(result.t_ns / NS_PER_S, np.column_stack([events.x, events.y]).astype(float))
    error = np.nan_to_num(result.flow[events.y, events.x]) - truth
    return float(np.linalg.norm(error, axis=1).sum() / np.linalg.norm(truth, axis=1).sum())


def _pan_and_roll(evaluated: EvaluatedModel, size: Size, speed: float) -> float:
    clip = steady(size, min(0.1 * r_max(size) / speed, 1), (0.8 * speed, -0.6 * speed), turn=0.5 * speed / r_max(size))
    estimator = evaluated.estimator(size, dense=False)
    results = [*estimator.push(clip.events()), estimator.flush()]
    return _relative_error([*filter(None, results)][-1], clip)


def _last_errors(evaluated: EvaluatedModel, clip: Clip) -> list[float]:
    """Of an estimator that has followed the whole clip, and of one that starts at its end."""
    events, streamed, cold = clip.events(), evaluated.estimator(clip.size), evaluated.estimator(clip.size)
    streamed.push(events)
    cold.add(events)
    return [_relative_error(each.estimate_at(int(events.t[-1])), clip) for each in (streamed, cold)]


def _sigmas_and_errors(evaluated: EvaluatedModel, clip: Clip) -> Iterator[Values]:
    """(2, N) for each estimate, at the newest events that have flow. Both are divided by the mean true speed."""
    for result in evaluated.estimator(clip.size, dense=False).push(clip.events()):
        x, y = result.events.x[::20], result.events.y[::20]
        if len(x) and result.t_ns > 0.8 * NS_PER_S * min(clip.seconds, 0.3):  # The first windows are too short.
            truth = clip.scene.flow(result.t_ns / NS_PER_S, np.column_stack([x, y]).astype(float))
            flow, sigma, valid = result.sample(x, y)
            if (speed := np.linalg.norm(truth, axis=1).mean()) > 1:
                yield np.array([sigma, np.linalg.norm(flow - truth, axis=1)])[:, valid] / speed
