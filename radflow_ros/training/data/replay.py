"""The replay buffer: the newest samples, kept on the training device, each with the network's last estimate of it.

Simulating a window costs far more than training on it, so each is drawn `visits` times on average. What the buffer
holds at a step follows from the recipe alone, so a resumed run can fill it again.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from itertools import count

import torch
from torch import Generator, Tensor

from radflow_ros.training.data.loading import loaded, worker_count
from radflow_ros.training.data.mixture import Mixture
from radflow_ros.training.data.priors import disturbed
from radflow_ros.training.data.samples import MAX_MOTION, Sample, flipped, flipped_motion
from radflow_ros.training.distributed import Distributed
from radflow_ros.training.recipe import Recipe

GPU_SHARE, HOST_SHARE = 1 / 4, 1 / 16  # of the device's memory
RUN_SHARE = 1 / 8  # of a run's windows. Those that are still in the buffer at the end have had too few visits.
FIRST_BATCHES = 4  # The buffer starts with this many batches of windows.


def fitting_capacity(recipe: Recipe, mixtures: Sequence[Mixture], device: torch.device) -> int:
    """The number of windows for each mixture's buffer."""
    if device.type == "cuda":
        room = GPU_SHARE * torch.cuda.get_device_properties(device).total_memory
    else:
        room = HOST_SHARE * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    size = sum(field.nbytes for mixture in mixtures for field in mixture[0].tensors)
    useful = max(RUN_SHARE * recipe.steps * recipe.batch / recipe.visits, FIRST_BATCHES * recipe.batch)
    return max(int(min(room / size, useful)), 1)


class Replay:
    def __init__(
        self, mixture: Mixture, capacity: int, field: tuple[int, int], distributed: Distributed, step: int
    ) -> None:
        """`field` is the priors' shape, and `step` the first that `fill` will be asked for."""
        self._mixture, self._recipe, self._device = mixture, mixture.recipe, distributed.device
        self._capacity = max(capacity, self._recipe.batch)
        self._taken = max(self._due(step) - self._capacity, 0)
        numbers = count(self._taken * distributed.world_size + distributed.rank, distributed.world_size)
        self._incoming = loaded(mixture, numbers, worker_count(self._recipe.workers, self._device), self._device)
        self._samples: Sample | None = None  # Its tensors have a row for each slot.
        self.estimates = torch.zeros(self._capacity, 2, *field, dtype=torch.half, device=self._device)
        self._drawn: tuple[Tensor, bool, bool]  # the last batch's slots, and its two flips

    def fill(self, step: int) -> float:
        """Takes in the windows that are due before this step. Returns the seconds that it waited for them."""
        waited = 0.0
        while self._taken < self._due(step):
            began = time.perf_counter()
            sample, slot = next(self._incoming), self._taken % self._capacity
            waited += time.perf_counter() - began
            self._samples = self._samples or sample.map(
                lambda field: field.new_empty(self._capacity, *field.shape, device=self._device)
            )
            for rows, field in zip(self._samples.tensors, sample.tensors, strict=True):
                rows[slot].copy_(field, non_blocking=True)
            self.estimates[slot].zero_()
            self._taken += 1
        return waited

    def draw(self, generator: Generator, across: bool, down: bool) -> tuple[Sample, Tensor]:
        """A batch and its priors, mirrored as in `flipped`."""
        assert self._samples
        lots = torch.rand(self.filled, generator=generator, device=self._device)
        slots = lots.topk(self._recipe.batch).indices
        self._drawn = slots, across, down
        batch = flipped(self._samples.map(lambda rows: rows[slots]), self._recipe.network.voxel_grid, across, down)
        prior = disturbed(flipped_motion(self.estimates[slots].float(), across, down), generator)
        return batch._replace(voxel=batch.voxel * _gains(batch.voxel, generator)), prior

    def remember(self, motion: Tensor) -> None:
        """Keeps the estimates of the last batch, for its windows' next visits."""
        slots, across, down = self._drawn
        self.estimates[slots] = flipped_motion(motion.nan_to_num().clamp(-MAX_MOTION, MAX_MOTION), across, down).half()

    @property
    def filled(self) -> int:
        return min(self._taken, self._capacity)

    def _due(self, step: int) -> int:
        batch = self._recipe.batch
        return min(FIRST_BATCHES * batch, self._capacity) + int(
            step * batch * self._mixture.share / self._recipe.visits
        )


def _gains(voxel: Tensor, generator: Generator) -> Tensor:
    """Varies the sensor's sensitivity from visit to visit, and sometimes from bin to bin."""
    draws = torch.randn(len(voxel), voxel.shape[1] + 2, 1, 1, generator=generator, device=voxel.device)
    return (0.2 * draws[:, :1] + 0.12 * (draws[:, 1:2] > 0.5) * draws[:, 2:]).exp()
