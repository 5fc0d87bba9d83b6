"""Does `--recipe adapt` lower the true error? It is tried on a real clip, or on an odd simulated sensor."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.protocols.clips import load_clip, streamed_error
from radflow_ros.evaluation.reports.results import Results, Table
from radflow_ros.events.batch import NS_PER_S, Events, Size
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


class Trial(NamedTuple):
    size: Size
    own_events: Iterable[Events]  # to adapt on, if no recordings are given
    true_error: Callable[[str], float]  # of a model, by its name or path
    protocol: dict[str, str]


def evaluate_adaptation(
    network: str = "small",
    clip: Path | None = None,
    recordings: Sequence[Path] = (),
    recipe: str = "adapt",
    seed: int = 0,
) -> Results:
    """Adapts a shipped model, and scores it on events that it has not seen. It takes minutes, and leaves no files.

    Its `figures` are those of `adapt`'s own report, with `true_error` added under `before` and `after`. That is of the
    model that `adapt` hands back.
    """
    if network not in MODEL_NAMES:
        raise RadflowError(f"there is no shipped model {network!r} to adapt: choose from {', '.join(MODEL_NAMES)}")
    if recordings and not clip:
        raise RadflowError("recordings have no truth to score on: also give --clip, with a truth.npz of that camera")
    if not load_recipe(recipe).held_out:
        raise RadflowError(f"the recipe {recipe} does not adapt: give one whose base is `adapt`")
    trial = _on_clip(clip, recordings) if clip else _in_rooms()
    # Training prints its progress, which must not end up in the JSON.
    with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        own, out = Path(folder, "events.h5"), Path(folder, "run")
        if not recordings:
            write_recording(own, trial.size, trial.own_events)
        files = [{"path": str(path)} for path in recordings or [own]]
        # Without a time budget, the result does not depend on the machine's speed.
        own_report = start_run(load_recipe(recipe, network=network, recordings=files, minutes=None, seed=seed), out)
        assert own_report is not None
        before, after = map(trial.true_error, (network, str(out / MODEL)))
    errors = {"before": before, "after": after}
    figures = own_report.figures | {name: own_report.figures[name] | {"true_error": errors[name]} for name in errors}
    table = Table("On events that it has not seen", ["", *errors], [["true relative error", before, after]])
    protocol = {"model": network, **trial.protocol, "adapt_reported": own_report.title, **own_report.protocol}
    title = f"Adapting changes the true error by {after / before - 1:+.0%}"
    return Results(title, figures, protocol, [table, *own_report.tables], own_report.traces)


def _on_clip(path: Path, recordings: Sequence[Path]) -> Trial:
    clip = load_clip(path, whole=True)
    seen_ns = 0 if recordings else clip.duration_ns // 2
    seen = clip.events[: int(clip.events.t.searchsorted(clip.events.t[0] + seen_ns))]

    def true_error(model: str) -> float:
        return streamed_error(EvaluatedModel(Settings(model=model)), clip, seen_ns)

    scored = "all through" if recordings else "in the rest of"
    protocol = {
        "training": f"on {', '.join(each.name for each in recordings) or 'the first half of the clip'}",
        "true_error": f"of dense flow at each estimate's newest events, {scored} {path}",
    }
    return Trial(clip.size, [seen], true_error, protocol)


def _in_rooms() -> Trial:
    rooms = [_room(TEST_SECONDS, seed) for seed in TEST_ROOMS]
    protocol = {
        "sensor": f"{SIZE[0]}×{SIZE[1]}, with its rows read in turn at {1 / SENSOR.scan_period:g} Hz",
        "training": f"on {TRAINING_SECONDS:g} s of a hand-held camera",
        "true_error": f"of dense flow at recent events, in {len(rooms)} other rooms; each estimate counts as 1 at most",
    }
    events = _room(TRAINING_SECONDS, TRAINING_ROOM).batches()
    return Trial(SIZE, events, lambda model: _error_in_rooms(model, rooms), protocol)


def _room(seconds: float, seed: int) -> Clip:
    return replace(wander(SIZE, seconds, seed).clip, sensor=SENSOR)


def _error_in_rooms(model: str, clips: list[Clip]) -> float:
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
