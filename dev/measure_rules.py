"""The hard scenes, and what each of the estimator's rules is worth.

    python dev/measure_rules.py FOLDER MODEL [--rules [CONSTANT ...]]

FOLDER holds `hard_scenes.py`, a second simulator, and the real recordings in `data/`.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from radflow_ros import Events, FlowEstimator, FlowResult, Settings, open_events
from radflow_ros.datasets.displacement import lengths
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.protocols.clips import evaluate_clips, load_clip
from radflow_ros.evaluation.replay import feed
from radflow_ros.evaluation.reports.results import Table
from radflow_ros.flow.model.backend import load_model
from radflow_ros.flow.tuning import TUNING
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.clips import drive
from radflow_ros.simulation.composer import SceneMix
from radflow_ros.simulation.poses import placement
from radflow_ros.simulation.random_scenes import random_clip
from radflow_ros.simulation.rigid import wander
from radflow_ros.simulation.scene import Layer, Scene
from radflow_ros.simulation.textures import SIDE

FOLDER, SETTINGS = Path(sys.argv[1]), Settings(model=sys.argv[2])
sys.path.append(str(FOLDER))
SCENES, MODEL = vars(import_module("hard_scenes")), load_model(SETTINGS)
Measure = Callable[[], float]


def streamed(events: Events, size: tuple[int, int], after: float = 0.1, rate: float = 60) -> Iterator[FlowResult]:
    results = FlowEstimator(size, Settings(rate=rate), MODEL).push(events)
    return (result for result in results if result.t_ns - events.t[0] > after * 1e9)


@cache
def filmed(name: str, *arguments: Any) -> tuple[Any, Events]:
    scene = SCENES[name](*arguments)
    return scene, Events.of(np.rint(scene.t * 1e9).astype(int), scene.x, scene.y, scene.p)


def errors(name: str, *arguments: Any) -> Iterator[tuple[FlowResult, np.ndarray, np.ndarray]]:
    """Each estimate, with images of its error and of the true speed."""
    scene, events = filmed(name, *arguments)
    for result in streamed(events, scene.size):
        error = lengths(result.flow - (truth := scene.flow(result.t_ns / 1e9)))
        for mask, other in scene.others(result.t_ns / 1e9):
            error = np.where(mask, np.minimum(error, lengths(result.flow - other)), error)
        yield result, error, lengths(truth)


def wrong(*scene: Any) -> float:
    """The share of all pixels that are wrong by over 3 sigma and a quarter of the speed."""
    limits = (
        (error, np.maximum(3 * one.sigma, np.maximum(speed, speed.mean()) / 4)) for one, error, speed in errors(*scene)
    )
    return np.mean([(error > limit).mean() for error, limit in limits])


def with_flow(*scene: Any) -> float:
    return np.mean([np.isfinite(error).mean() for _, error, _ in errors(*scene)])


def at_events(*scene: Any) -> float:
    """Mean error in px/s, at the recent events that have flow."""
    return np.nanmean(np.concatenate([error[one.events.y, one.events.x] for one, error, _ in errors(*scene)]))


def relative(*scene: Any, slowest: float = 1, fastest: float = np.inf) -> float:
    """At the recent events of such speeds. An event's counts as 1 at most, and as 1 without flow."""
    shares = []
    for result, error, speed in errors(*scene):
        error, speed = (image[result.events.y, result.events.x] for image in (error, speed))
        if (chosen := (speed > slowest) & (speed < fastest)).any():
            shares.append(np.fmin(error[chosen] / speed[chosen], 1).mean())
    return np.mean(shares)


def shares_with_flow(bag: str) -> list[float]:
    with open_events(FOLDER / "data/bags" / bag) as recording:
        results = streamed(Events.joined(list(recording)), recording.size)
        return [one.sample(one.events.x, one.events.y)[2].mean() for one in results if len(one.events)]


def sampled(clip: Any, after: float) -> Iterator[np.ndarray]:
    """For each estimate, rows of error, true speed, sigma and validity at its recent events."""
    for result in streamed(clip.events(), clip.size, after):
        x, y = result.events.x[::5], result.events.y[::5]
        if len(x):
            (flow, sigma, valid), truth = result.sample(x, y), clip.scene.flow(result.t_ns / 1e9, np.c_[x, y] * 1.0)
            yield np.array([lengths(flow - truth), lengths(truth), sigma, valid])


def mask_cost() -> float:
    """Error with NaN as zero over the dense error, on 30 random scenes with objects. A scene's counts as 1 at most."""
    clips = (random_clip(0, number, SceneMix(objects=1, still=0)) for number in range(1000, 1030))
    rows = [row for clip in clips for row in sampled(clip, 0.075) if row[1].mean() > 1]
    means = [
        np.array([np.where(valid, error, speed).sum(), error.sum()]) / speed.sum() for error, speed, _, valid in rows
    ]
    return np.divide(*np.minimum(means, 1).mean(axis=0))


def room_error() -> float:
    return np.mean([error.sum() / speed.sum() for error, speed, *_ in sampled(wander((346, 260), 1.5, 21).clip, 0.25)])


def error_over_sigma(*scene: Any) -> float:
    return np.divide(*np.nanmean([(error, result.sigma) for result, error, _ in errors(*scene)], axis=(0, 2, 3)))


def holes() -> float:
    """The share of pixels without flow, in the middle ninth of the demo's drive."""
    clip = drive((346, 260), 1)
    return np.mean([np.isnan(one.sigma[87:173, 115:230]).mean() for one in streamed(clip.events(), clip.size)])


def streamed_error(name: str) -> float:
    """Relative and dense, over all estimates of a real clip, against the velocity at each event's own time."""
    clip, found = load_clip(next(FOLDER.glob(f"data/**/{name}/truth.npz"))), []
    for result in filter(None, [*streamed(clip.events, clip.size, 0), _last(clip)]):
        newest = clip.valid & (clip.events.t <= result.t_ns) & (clip.events.t > result.t_ns - 8e6)
        flow, truth = result.sample(clip.events.x[newest], clip.events.y[newest])[0], clip.flow_instant[newest]
        found += [lengths(flow - truth).sum() / lengths(truth).sum()] if newest.any() and flow.any() else []
    return np.mean(found)


def _last(clip: Any) -> FlowResult | None:
    feed(estimator := FlowEstimator(clip.size, SETTINGS, MODEL), clip.events)
    return estimator.flush()


def creeping() -> float:
    """The share of pixels at over five times the true speed, on slanted bars of 14 px from a cold start."""
    line = np.sin(2 * np.pi * np.arange(SIDE) * 36 / SIDE).clip(-0.5, 0.5).astype(np.float32)
    bars = Layer(np.tile(line, (SIDE, 1)), lambda time: placement((40 * time, 380 * time), 1, 0.744), 1.5)
    events = Clip(Scene((240, 180), [bars]), 0.15, 570).events()
    return np.mean([(lengths(result.flow) > 1900).mean() for result in streamed(events, (240, 180), 0)])


def real_clips() -> float:
    return evaluate_clips(EvaluatedModel(SETTINGS), FOLDER / "data").figures["relative_error"]


def board() -> float:
    return np.quantile(shares_with_flow("test_events_2"), 0.1)


def noise() -> float:
    return max(np.mean(shares_with_flow(f"test_data_{bag}")) for bag in ("libcaer_rollover", "evt3_trigger"))


SIDING, SHAKEN = ("siding", 30, 0.4), ("vibration", 30, 0.5, 100, 0.5)
FIGURES: dict[str, Measure] = {
    **{f"wrong: {name}": partial(wrong, name) for name in ("stripes", "fence", "siding", "lone_edge", "moving_object")},
    "wrong: vibration": partial(wrong, *SHAKEN),
    "pixels with flow: checkerboard, brick, grain": lambda: min(
        with_flow("checkerboard"), with_flow("brick"), with_flow(*SIDING)
    ),
    "pixels with flow: flicker": lambda: max(with_flow("flicker"), with_flow("flicker", 100)),
    "px/s: grain": partial(at_events, *SIDING),
    "px/s: sparse": partial(at_events, "sparse"),
    "events with flow: the board, mean": lambda: np.mean(shares_with_flow("test_events_2")),
    "events with flow: the board, 10th percentile": board,
    "events with flow: noise": noise,
    "the mask's cost": mask_cost,
}
REAL = "ecd_shapes_rotation", "evbench_pan_tilt", "mvsec_indoor_flying1", "atis_pipe", "ecd_slider_depth_frames"
RULES: list[tuple[dict[str, Any], Measure]] = [  # constants that switch a rule off, and what it is there for
    ({"cold_factors": (1,)}, partial(relative, "fence", 6)),
    ({"refit": 1e9}, partial(relative, "_change", 0, 1000, 0.21, 0.3)),
    ({"dropped": 0}, board),
    ({"stirred": 1e9}, partial(relative, "sudden_start")),
    ({"silent": 0}, board),
    ({"second": (5,)}, partial(relative, "moving_object", 50, (800, 0), 30, 1.0, slowest=150)),
    ({"second": (1 / 6, 1 / 18)}, partial(relative, "moving_object", 120, (400, 0), 20, fastest=150)),
    ({"slowed": 0}, partial(relative, "vibration", 8, 1.5, 150, 0.6)),
    ({"weakly_aligned": -9}, partial(wrong, "moving_object")),
    ({"lead": -9}, noise),
    ({"blurred": -9}, creeping),
    ({"extrapolated": 0}, real_clips),
    ({"slow_sigma": 0}, board),
    ({"gentle": 9}, partial(wrong, "sparse")),
    ({"hole": 0}, holes),
    ({"lines": (-3, -2)}, partial(wrong, "lone_edge")),
    ({"vibration_px": 1e9}, partial(wrong, *SHAKEN)),
    ({"memory": 1e9}, partial(error_over_sigma, "plain")),
    ({"gain": 0}, room_error),
    *(({"gain": 0}, partial(streamed_error, name)) for name in REAL),
]


def without(changes: dict[str, Any], measure: Measure) -> float:
    usual = dict(vars(TUNING))
    vars(TUNING).update(changes)
    figure = measure()
    vars(TUNING).update(usual)
    return figure


if sys.argv[3:4] == ["--rules"]:
    chosen = [(off, job) for off, job in RULES if not sys.argv[4:] or off.keys() & sys.argv[4:]]
    rows = [
        [str(off), str(getattr(job, "args", None) or job.__name__), job(), without(off, job)] for off, job in chosen
    ]
    print(Table("The rules", ["switched off by", "measure", "with", "without"], rows).markdown())
else:
    print(Table("Hard scenes", ["figure", SETTINGS.model], [[name, job()] for name, job in FIGURES.items()]).markdown())
