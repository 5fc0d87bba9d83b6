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


def loaded(
    samples: Dataset[Sample], numbers: Iterable[int], workers: int | None, device: torch.device
) -> Iterator[Sample]:
    """These samples in order, whatever the number of workers. None leaves one core to the trainer."""
    workers = cores() - 1 if workers is None else workers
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
