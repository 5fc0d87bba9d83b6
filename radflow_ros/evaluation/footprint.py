"""Prints a model's time per estimate and peak memory. Run it as a process, with MODEL WIDTH HEIGHT. Linux only."""

import os
import sys
from pathlib import Path

import numpy as np

from radflow_ros.evaluation.timing import simulated_stream, timed_estimates
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.settings import Settings

EVENT_RATE = 2e6  # per second
EVENTS = 1_500_000


def main(model: str, width: str, height: str) -> None:
    stream = simulated_stream((int(width), int(height)), EVENT_RATE, EVENTS)
    estimator = FlowEstimator(stream.size, Settings(model=model, device="cpu"))
    estimator.warm_up()
    seconds = np.median([sum(stages.values()) for _, stages in timed_estimates(estimator, stream.events)])
    print(f"{1000 * seconds:.0f} ms, {memory_bytes(os.getpid(), 'VmHWM') / 1e6:.0f} MB")


def memory_bytes(pid: int, name: str) -> int:
    """VmRSS now, or VmHWM at its peak. `getrusage` would start from the parent's peak."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


if __name__ == "__main__":
    main(*sys.argv[1:])
