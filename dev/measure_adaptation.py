"""How much `--recipe adapt` cuts the true error on a sensor unlike training's: python dev/measure_adaptation.py DIR"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from radflow_ros import FlowEstimator, Settings
from radflow_ros.io.writers.recording_file import write_recording
from radflow_ros.simulation.clip import Clip
from radflow_ros.simulation.rigid import wander
from radflow_ros.simulation.sensor import SensorModel

SIZE = (240, 180)
SENSOR = SensorModel(scan_period=0.04)  # Read out row by row at 25 Hz: over twice as coarse as any in training.
SETTLING_NS = 300_000_000


def filmed(seconds: float, seed: int) -> Clip:
    return replace(wander(SIZE, seconds, seed).clip, sensor=SENSOR)


def true_error(model: str, clips: list[Clip]) -> float:
    """Relative, of dense flow at the newest events. An estimate counts as 1 at most, or one miss would decide."""
    errors = []
    for clip in clips:
        estimator = FlowEstimator(SIZE, Settings(model=model, dense=True, rate=20))
        for result in estimator.push(clip.events()):
            if result.t_ns > SETTLING_NS and len(some := result.events[::10]):
                truth = clip.scene.flow(result.t_ns / 1e9, np.column_stack([some.x, some.y]).astype(float))
                error = np.linalg.norm(result.flow[some.y, some.x] - truth, axis=1).sum()
                errors.append(min(error / np.linalg.norm(truth, axis=1).sum(), 1))
    return float(np.mean(errors))


def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    write_recording(out / "flight.h5", SIZE, filmed(15, seed=10).batches())
    train = [sys.executable, "-m", "radflow_ros.cli.main", "train", "--recipe", "adapt"]
    subprocess.run([*train, out / "flight.h5", "--out", out / "run"], check=True)
    other_rooms = [filmed(3, seed) for seed in (11, 12)]
    before, after = (true_error(model, other_rooms) for model in ("", str(out / "run/model.onnx")))
    print(f"true error in other rooms: {before:.3f} before, {after:.3f} after ({after / before - 1:+.0%})")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
