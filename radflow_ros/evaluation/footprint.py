"""A model's time and memory, in a process that holds little else: give it MODEL WIDTH HEIGHT. Linux only."""

import sys
from pathlib import Path

import numpy as np

from radflow_ros.evaluation.speed import timed_estimates
from radflow_ros.evaluation.streams import simulated_stream
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.settings import Settings

EVENT_RATE = 2e6  # a second
EVENTS = 1_500_000


def main(model: str, width: str, height: str) -> None:
    stream = simulated_stream((int(width), int(height)), EVENT_RATE, EVENTS)
    estimator = FlowEstimator(stream.size, Settings(model=model, device="cpu"))
    estimator.warm_up()
    seconds = np.median([sum(stages.values()) for _, stages in timed_estimates(estimator, stream.events)])
    print(f"{1000 * seconds:.0f} ms, {_peak_megabytes():.0f} MB")


def _peak_megabytes() -> float:
    """`getrusage` would start from the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    main(*sys.argv[1:])
