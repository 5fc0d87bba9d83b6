"""Scores angular velocity and tracks on simulated camera motion, and flow over a wide range of speeds and sensors."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.protocols import ranges
from radflow_ros.evaluation.reports.results import Cell, Results, Table, progress
from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.tracking.tracker import Tracker, Tracks
from radflow_ros.odometry.twist.estimator import Twist, TwistEstimator
from radflow_ros.simulation.rigid import Shot, rotation_with_object, wander

SIZE = (346, 260)
SETTLING = 0.25  # seconds that are not scored, while the first windows fill. The first tracks take twice as long.
ROTATIONS = ((0.3, -0.5, 0.1), (-0.8, 0.2, 0.6), (0.1, 1.5, -0.3))  # rad/s


@dataclass
class Run:
    twists: dict[int, Twist] = field(default_factory=dict)  # by t_ns
    frames: list[Tracks] = field(default_factory=list)
    flow_seconds: float = 0.0  # of CPU time
    motion_seconds: float = 0.0


def evaluate_motion(evaluated: EvaluatedModel, quick: bool = False) -> Results:
    """`quick` takes fewer and shorter scenes of each kind."""
    parts = _rotations, _rooms, ranges.by_speed_and_sensor, ranges.streaming_against_cold, ranges.sigma_beyond_the_suite
    sections = [part(evaluated, quick) for part in parts]
    protocol = {
        "scenes": "quick" if quick else "full",
        "twist_and_tracks": f"at {SIZE[0]}x{SIZE[1]}, without the first {SETTLING} s",
        "within_3_sigma": "the share of twists that are, on all three axes",
        "drift": "in px, one second after a track began",
        "added_time": "CPU time of twist and tracks, over that of the flow",
        "relative_error": "mean endpoint error over mean true speed, at the newest events; NaN counts as zero flow",
        **evaluated.protocol(),
    }
    figures = {name: value for found, _ in sections for name, value in found.items()}
    return Results("Camera motion", figures, protocol, [table for _, tables in sections for table in tables], [])


def _rotations(evaluated: EvaluatedModel, quick: bool) -> ranges.Section:
    figures = {}
    for seed, omega in enumerate(ROTATIONS[:1] if quick else ROTATIONS):
        shot = rotation_with_object(SIZE, 0.6, np.array(omega), seed)
        truth, error, _ = angular_errors(shot, run(shot.camera, shot.clip.batches(), evaluated))
        shares = np.linalg.norm(error, axis=1) / np.linalg.norm(truth, axis=1)
        figures[str(omega)] = {"mean_error": _figure(np.mean, shares), "worst_error": _figure(np.max, shares)}
    return {"rotations": figures}, [_table("Relative error of a rotation behind a moving object", "rad/s", figures)]


def _rooms(evaluated: EvaluatedModel, quick: bool) -> ranges.Section:
    twists, tracks = {}, {}
    for seed in progress(range(1 if quick else 12), "room"):
        shot = wander(SIZE, 1.5 if quick else 10, seed)
        found = run(shot.camera, shot.clip.batches(), evaluated)
        truth, error, deviation = angular_errors(shot, found)
        twists[str(seed)] = {
            "median_rate": _figure(np.median, np.linalg.norm(truth, axis=1)),
            "median_error": _figure(np.median, np.linalg.norm(error, axis=1)),
            "within_3_sigma": _figure(np.mean, (np.abs(error) < 3 * deviation).all(axis=1)),
            "added_time": found.motion_seconds / found.flow_seconds,
        }
        tracks[str(seed)] = track_figures(shot, found)
    tables = [
        _table("Angular velocity in hand-held motion, in rad/s", "room", twists),
        _table("Tracks", "room", tracks),
    ]
    return {"twist": twists, "tracks": tracks}, tables


def _table(title: str, first_column: str, figures: dict[str, dict[str, float]]) -> Table:
    rows: list[list[Cell]] = [[name, *row.values()] for name, row in figures.items()]
    return Table(title, [first_column, *(name.replace("_", " ") for name in next(iter(figures.values())))], rows)


def _figure(statistic: Callable[..., Any], values: Any) -> float:
    """NaN if a model gave nothing to score."""
    return float(statistic(values)) if len(values) else math.nan


def run(camera: Camera, batches: Iterable[Events], evaluated: EvaluatedModel | None = None) -> Run:
    estimator = evaluated.estimator(camera.size, dense=False) if evaluated else FlowEstimator(camera.size)
    twists, tracker, found = TwistEstimator(camera), Tracker(camera), Run()
    for events in [*batches, None]:
        start = time.thread_time()
        for result in filter(None, [estimator.flush()] if events is None else estimator.push(events)):
            _ = result.flow
            middle = time.thread_time()
            if twist := twists.estimate(result):
                found.twists[result.t_ns] = twist
            if frame := tracker.update(result):
                found.frames.append(frame)
            found.flow_seconds += middle - start
            start = time.thread_time()
            found.motion_seconds += start - middle
    return found


def angular_errors(shot: Shot, found: Run) -> tuple[Array, Array, Array]:
    """(N, 3) each, in rad/s: the truth, the error and the reported deviation."""
    rows = []
    for t_ns, twist in found.twists.items():
        if t_ns >= SETTLING * NS_PER_S:
            truth = shot.velocity(t_ns / NS_PER_S)[0]
            rows.append([truth, twist.angular - truth, np.sqrt(np.diag(twist.angular_covariance))])
    truth, error, deviation = np.reshape(rows, (-1, 3, 3)).transpose(1, 0, 2)
    return truth, error, deviation


def paths(frames: Iterable[Tracks]) -> Iterator[Array]:
    """Each track as rows of seconds, x and y."""
    rows = defaultdict(list)
    for frame in frames:
        for number, pixel in zip(frame.ids.tolist(), frame.pixels, strict=True):
            rows[number].append([frame.t_ns / NS_PER_S, *pixel])
    return map(np.array, rows.values())


def track_figures(shot: Shot, found: Run) -> dict[str, float]:
    """Drift is a track's distance, in px, from the scene point that it began on. The clip's end also ends a life."""
    live = [len(frame.ids) for frame in found.frames if frame.t_ns >= 2 * SETTLING * NS_PER_S]
    lives, drifts = [], []
    for path in paths(found.frames):
        ages = path[:, 0] - path[0, 0]
        lives.append(ages[-1])
        if ages[-1] >= 1:
            later = path[np.argmax(ages >= 1)]
            drifts.append(np.linalg.norm(shot.clip.scene.track(path[:1, 1:], path[0, 0], [later[0]]) - later[1:]))
    return {
        "fewest_live": _figure(np.min, live),
        "median_live": _figure(np.median, live),
        "median_life": _figure(np.median, lives),
        "median_drift": _figure(np.median, drifts),
        "drift_p90": _figure(partial(np.percentile, q=90), drifts),
    }
