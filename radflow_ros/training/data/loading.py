"""Makes samples in worker processes, through torch's DataLoader."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch.utils.data import DataLoader, Dataset

from radflow_ros.errors import RadflowError
from radflow_ros.training.data.samples import Sample

AHEAD = 4  # samples that each worker may have ready. Some take ten times as long as others.


def cores() -> int:
    """This process's share of the cores, under `torchrun` too."""
    return max(len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def worker_count(wanted: int | None, device: torch.device) -> int:
    """A GPU's trainer needs one core. On a CPU, a step takes three times as long as making its new windows."""
    if wanted is not None:
        return wanted
    return min(cores() - 1, max(cores() // 4, 1)) if device.type == "cpu" else cores() - 1


@contextmanager
def sharing_cores(workers: int) -> Iterator[None]:
    """torch's threads spin while they wait for each other, so one that shares a core with a worker halves the speed."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, max(cores() - workers, 1)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def loaded(samples: Dataset[Sample], numbers: Iterable[int], workers: int, device: torch.device) -> Iterator[Sample]:
    """These samples in order, whatever the number of workers."""
    loader = DataLoader(
        samples,
        batch_size=None,
        sampler=numbers,
        num_workers=workers,
        prefetch_factor=AHEAD if workers else None,
        pin_memory=device.type == "cuda",
    )
    return iter(loader)


@contextmanager
def workers_watched() -> Iterator[None]:
    """torch reports a worker's death from a signal handler, so its error can arise in any line."""
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("DataLoader worker"):
            raise
        raise RadflowError(
            f"{str(error).partition('. ')[0].strip('. ')}: if memory or /dev/shm ran out, lower the recipe's "
            "`workers`; --resume goes on from the last checkpoint"
        ) from error
