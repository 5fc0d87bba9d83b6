"""Does `--recipe adapt` lower the true error? It is tried on a simulated sensor that is unlike any in training."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.reports.results import Results, Table
from radflow_ros.events.batch import NS_PER_S
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.io.writers.recording_file import write_recording
from radflow_ros.resources import MODEL_NAMES
from radflow_ros.settings import Settings
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.rigid import wander
from radflow_ros.simulation.sensor import SensorModel
from radflow_ros.training.job import MODEL, start_run
from radflow_ros.training.recipe import load_recipe

SIZE = (240, 180)
SENSOR = SensorModel(scan_period=0.04)  # Its rows are read in turn at 25 Hz, under half the lowest rate in training.
TRAINING_SECONDS, TEST_SECONDS = 15.0, 3.0
TRAINING_ROOM, TEST_ROOMS = 10, (11, 12)  # seeds
SETTLING_NS = 300_000_000  # Earlier estimates are not scored.


def evaluate_adaptation(network: str = "small") -> Results:
    """Adapts a shipped model in one room, and scores it in others. It takes some minutes, and leaves no files.

    Its `figures` are those of `adapt`'s own report, with `true_error` added under `before` and `after`.
    """
    if network not in MODEL_NAMES:
        raise RadflowError(f"there is no shipped model {network!r} to adapt: choose from {', '.join(MODEL_NAMES)}")
    # Training prints its progress, which must not end up in the JSON.
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        recording, out = Path(folder, "room.h5"), Path(folder, "run")
        write_recording(recording, SIZE, _room(TRAINING_SECONDS, TRAINING_ROOM).batches())
        # Without a time budget, the result does not depend on the machine's speed.
        recipe = load_recipe("adapt", network=network, recordings=[{"path": str(recording)}], minutes=None)
        own_report = start_run(recipe, out)
        assert own_report is not None
        rooms = [_room(TEST_SECONDS, seed) for seed in TEST_ROOMS]
        before, after = (_true_error(model, rooms) for model in (network, str(out / MODEL)))
    errors = {"before": before, "after": after}
    figures = own_report.figures | {name: own_report.figures[name] | {"true_error": errors[name]} for name in errors}
    table = Table("Other rooms, with the same sensor", ["", *errors], [["true relative error", before, after]])
    protocol = {
        "model": network,
        "sensor": f"{SIZE[0]}×{SIZE[1]}, with its rows read in turn at {1 / SENSOR.scan_period:g} Hz",
        "training": f"`--recipe adapt` for {recipe.steps} steps, on {TRAINING_SECONDS:g} s of a hand-held camera",
        "true_error": f"of dense flow at recent events, in {len(rooms)} rooms; each estimate counts as 1 at most",
        "adapt_reported": own_report.title,
        **own_report.protocol,
    }
    title = f"Adapting changes the true error by {after / before - 1:+.0%}"
    return Results(title, figures, protocol, [table, *own_report.tables], own_report.traces)


def _room(seconds: float, seed: int) -> Clip:
    return replace(wander(SIZE, seconds, seed).clip, sensor=SENSOR)


def _true_error(model: str, clips: list[Clip]) -> float:
    """The mean relative error. Each estimate's is capped at 1, or one gross failure would decide the mean."""
    errors = []
    for clip in clips:
        estimator = FlowEstimator(SIZE, Settings(model=model, dense=True, rate=20))
        for result in estimator.push(clip.events()):
            if result.t_ns > SETTLING_NS and len(events := result.events[::10]):
                truth = clip.scene.flow(result.t_ns / NS_PER_S, np.column_stack([events.x, events.y]).astype(float))
                error = np.linalg.norm(result.flow[events.y, events.x] - truth, axis=1).sum()
                errors.append(min(error / np.linalg.norm(truth, axis=1).sum(), 1))
    return float(np.mean(errors))
