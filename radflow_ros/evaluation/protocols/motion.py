"""How good angular velocity and tracks are on simulated motion: `python -m radflow_ros.evaluation.protocols.motion`."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from radflow_ros.events.batch import NS_PER_S, Events
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.odometry.camera import Array, Camera
from radflow_ros.odometry.tracking.tracker import Tracker, Tracks
from radflow_ros.odometry.twist.estimator import Twist, TwistEstimator
from radflow_ros.simulation.rigid import Shot, rotation_with_object, wander

SIZE = (346, 260)
SETTLING = 0.25  # seconds at the start, in which the first windows fill; the first tracks take twice as long


@dataclass
class Run:
    twists: dict[int, Twist] = field(default_factory=dict)  # by t_ns
    frames: list[Tracks] = field(default_factory=list)
    flow_seconds: float = 0.0  # of CPU time
    motion_seconds: float = 0.0


def run(camera: Camera, batches: Iterable[Events]) -> Run:
    estimator, twists, tracker, found = FlowEstimator(camera.size), TwistEstimator(camera), Tracker(camera), Run()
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
    truth, error, deviation = np.array(rows).transpose(1, 0, 2)
    return truth, error, deviation


def paths(frames: Iterable[Tracks]) -> Iterator[Array]:
    """Each track as rows of seconds, x and y."""
    rows = defaultdict(list)
    for frame in frames:
        for number, pixel in zip(frame.ids.tolist(), frame.pixels, strict=True):
            rows[number].append([frame.t_ns / NS_PER_S, *pixel])
    return map(np.array, rows.values())


def track_figures(shot: Shot, found: Run) -> dict[str, float]:
    """Drift is in pixels, from where the point first seen truly is. Tracks cut short by the clip's end count too."""
    live = [len(frame.ids) for frame in found.frames if frame.t_ns >= 2 * SETTLING * NS_PER_S]
    lives, drifts = [], []
    for path in paths(found.frames):
        ages = path[:, 0] - path[0, 0]
        lives.append(ages[-1])
        if ages[-1] >= 1:
            later = path[np.argmax(ages >= 1)]
            drifts.append(np.linalg.norm(shot.clip.scene.track(path[:1, 1:], path[0, 0], [later[0]]) - later[1:]))
    return {
        "fewest live": min(live),
        "median live": float(np.median(live)),
        "median life": float(np.median(lives)),
        "median drift": float(np.median(drifts)),
        "90% drift": float(np.percentile(drifts, 90)),
    }


def main() -> None:
    for seed, omega in enumerate([(0.3, -0.5, 0.1), (-0.8, 0.2, 0.6), (0.1, 1.5, -0.3)]):
        shot = rotation_with_object(SIZE, 0.6, np.array(omega), seed)
        truth, error, _ = angular_errors(shot, run(shot.camera, shot.clip.batches()))
        shares = np.linalg.norm(error, axis=1) / np.linalg.norm(truth, axis=1)
        print(f"rotation {omega} with an object: mean error {shares.mean():.1%}, worst {shares.max():.1%}")
    for seed in range(12):
        shot = wander(SIZE, 10, seed)
        found = run(shot.camera, shot.clip.batches())
        truth, error, deviation = angular_errors(shot, found)
        print(
            f"six degrees, seed {seed}: median error {np.median(np.linalg.norm(error, axis=1)):.3f} "
            f"of {np.median(np.linalg.norm(truth, axis=1)):.2f} rad/s, "
            f"{(np.abs(error) < 3 * deviation).all(axis=1).mean():.1%} within 3 sigma;",
            *(f"{name} {value:.3g};" for name, value in track_figures(shot, found).items()),
            f"adds {found.motion_seconds / found.flow_seconds:.0%} to the time",
        )


if __name__ == "__main__":
    main()
