"""The processes that `torchrun` started, or this one alone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from radflow_ros.errors import RadflowError

PATIENCE = timedelta(hours=6)  # The others wait while the first reads the recordings.
Result = TypeVar("Result")


@dataclass(frozen=True)
class Distributed:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the first process writes files and reports."""
        return self.rank == 0

    def by_first(self, job: Callable[[], Result]) -> Result:
        """The first process does the job; all get its result, or its refusal."""
        if self.size == 1:
            return job()
        results: list[Any] = [None]
        if self.leads:
            try:
                results = [job()]
            except RadflowError as error:
                results = [error]
        distributed.broadcast_object_list(results)
        if isinstance(results[0], RadflowError):
            raise results[0]
        return results[0]

    def largest(self, value: float) -> float:
        """Of all the processes' values, so that they decide alike."""
        if self.size == 1:
            return value
        values = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.all_reduce(values, distributed.ReduceOp.MAX)
        return values.item()

    def shared(self, network: nn.Module) -> nn.Module:
        """The network, with gradients averaged over the team. A batch with labels leaves three heads unused."""
        return network if self.size == 1 else nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)


@contextmanager
def assembled() -> Iterator[Distributed]:
    device, index = torch.device("cpu"), int(os.environ.get("LOCAL_RANK", 0))
    if torch.cuda.is_available():
        if index >= (count := torch.cuda.device_count()):
            raise RadflowError(f"there are more processes than GPUs: give torchrun --nproc-per-node {count}")
        torch.cuda.set_device(device := torch.device("cuda", index))
    if not distributed.is_torchelastic_launched():
        yield Distributed(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield Distributed(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
