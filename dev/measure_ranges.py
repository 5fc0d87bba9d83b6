"""Error by speed and sensor, streaming against cold starts, and sigma: python dev/measure_ranges.py [MODEL]"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from radflow_ros import FlowEstimator, FlowResult, Settings
from radflow_ros.datasets.suite import suite
from radflow_ros.evaluation.metrics.sigma_calibration import calibration, calibration_tables
from radflow_ros.evaluation.reports.results import Table
from radflow_ros.flow.grid import r_max
from radflow_ros.flow.model.backend import load_model
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.clips import drive, steady
from radflow_ros.simulation.composer import SceneMix
from radflow_ros.simulation.random_scenes import random_clip
from radflow_ros.simulation.rigid import wander

SIZES = ((128, 128), (346, 260), (640, 480), (1280, 720))
SPEEDS = (10, 100, 1000, 10_000)  # px/s
SETTINGS = Settings(model="".join(sys.argv[1:]))
MODEL = load_model(SETTINGS)


def relative_error(result: FlowResult, clip: Clip) -> float:
    """At the newest events, noise among them, with NaN as zero flow."""
    events = result.events[:: len(result.events) // 5000 + 1]
    truth = clip.scene.flow(result.t_ns / 1e9, np.column_stack([events.x, events.y]).astype(float))
    error = np.nan_to_num(result.flow[events.y, events.x]) - truth
    return float(np.linalg.norm(error, axis=1).sum() / np.linalg.norm(truth, axis=1).sum())


def pan_and_roll(size: tuple[int, int], speed: float) -> float:
    clip = steady(size, min(0.1 * r_max(size) / speed, 1), (0.8 * speed, -0.6 * speed), turn=0.5 * speed / r_max(size))
    estimator = FlowEstimator(size, SETTINGS, MODEL)
    results = [*estimator.push(clip.events()), estimator.flush()]
    return relative_error([*filter(None, results)][-1], clip)


def streaming_and_cold(clip: Clip) -> list[float]:
    events = clip.events()
    streamed, cold = (FlowEstimator(clip.size, replace(SETTINGS, dense=True), MODEL) for _ in range(2))
    list(streamed.push(events))
    cold.add(events)
    return [relative_error(each.estimate_at(int(events.t[-1])), clip) for each in (streamed, cold)]


def sigmas_and_errors(clip: Clip) -> Iterator[np.ndarray]:
    """Two rows for each estimate, both over its mean true speed, at the newest events that have flow."""
    for result in FlowEstimator(clip.size, SETTINGS, MODEL).push(clip.events()):
        x, y = result.events.x[::20], result.events.y[::20]
        if len(x) and result.t_ns > 0.8e9 * min(clip.seconds, 0.3):  # once a window has filled
            truth = clip.scene.flow(result.t_ns / 1e9, np.column_stack([x, y]).astype(float))
            flow, sigma, valid = result.sample(x, y)
            rows = np.array([sigma, np.linalg.norm(flow - truth, axis=1)])[:, valid]
            if (speed := np.linalg.norm(truth, axis=1).mean()) > 1:
                yield rows / speed


rows = [[f"{size[0]}x{size[1]}", *(pan_and_roll(size, speed) for speed in SPEEDS)] for size in SIZES]
print(Table("Relative error on a pan with a roll", ["sensor", *(f"{speed} px/s" for speed in SPEEDS)], rows).markdown())
streaming, cold = np.mean([streaming_and_cold(case.clip) for case in suite()], axis=0)
print(f"The suite's last estimates: {streaming:.3f} streaming, {cold:.3f} from a cold start")
SETS = {
    "Random scenes and sensors": [random_clip(0, number, SceneMix(still=0)) for number in range(150)],  # not training's
    "Three rooms and a drive": [*(wander(SIZES[1], 1.5, seed).clip for seed in (20, 21, 22)), drive(SIZES[1], 1.5)],
}
for name, clips in SETS.items():
    sigma, error = np.hstack([rows for clip in clips for rows in sigmas_and_errors(clip)])
    print(name, *(table.markdown() for table in calibration_tables(calibration(sigma, error))), sep="\n")
