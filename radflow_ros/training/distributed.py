"""Data-parallel training over the processes that `torchrun` started. A single process needs no `torchrun`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from radflow_ros.errors import RadflowError

TIMEOUT = timedelta(hours=6)  # The other processes wait while the main one reads the recordings.
Result = TypeVar("Result")


@dataclass(frozen=True)
class Distributed:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Only the main process writes files and reports."""
        return self.rank == 0

    def on_main(self, job: Callable[[], Result]) -> Result:
        """Runs `job` in the main process only. Every process gets its result, or raises its RadflowError."""
        if self.world_size == 1:
            return job()
        results: list[Any] = [None]
        if self.is_main:
            try:
                results = [job()]
            except RadflowError as error:
                results = [error]
        distributed.broadcast_object_list(results)
        if isinstance(results[0], RadflowError):
            raise results[0]
        return results[0]

    def maximum(self, value: float) -> float:
        """The largest `value` over all processes, so that they all take the same branch."""
        if self.world_size == 1:
            return value
        values = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.all_reduce(values, distributed.ReduceOp.MAX)
        return values.item()

    def gathered(self, value: Result) -> list[Result]:
        """Each process's value, in the main one."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.gather_object(value, values if self.is_main else None)
        return values

    def average(self, tensors: list[Tensor]) -> None:
        """Over all processes, in place. Our networks are small, so one message after the backward pass is enough."""
        if self.world_size > 1:
            flat = parameters_to_vector(each.contiguous() for each in tensors) / self.world_size
            distributed.all_reduce(flat)
            vector_to_parameters(flat, tensors)


@contextmanager
def process_group() -> Iterator[Distributed]:
    device, index = torch.device("cpu"), int(os.environ.get("LOCAL_RANK", 0))
    if torch.cuda.is_available():
        if index >= (count := torch.cuda.device_count()):
            raise RadflowError(f"there are more processes than GPUs: give torchrun --nproc-per-node {count}")
        torch.cuda.set_device(device := torch.device("cuda", index))
    if not distributed.is_torchelastic_launched():
        yield Distributed(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    try:
        yield Distributed(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
