"""The training loop. All randomness follows from the recipe, so a resumed run ends with the same weights."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from radflow_ros.errors import RadflowError
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.data.batches import Batch, Batcher
from radflow_ros.training.data.mixture import Mixture
from radflow_ros.training.data.pool import Pool
from radflow_ros.training.data.samples import Labels, to_sample
from radflow_ros.training.distributed import Distributed
from radflow_ros.training.losses.label_free import label_free_losses
from radflow_ros.training.losses.supervised import supervised_losses
from radflow_ros.training.monitor import Monitor
from radflow_ros.training.networks.interface import Estimate
from radflow_ros.training.networks.layers import MixedPrecision
from radflow_ros.training.recipe import Recipe
from radflow_ros.training.schedules import SCHEDULES
from radflow_ros.training.validation import Validation

CHECKPOINT = "checkpoint.pt"
SAVING_SHARE = 0.05  # Saving takes at most this share of the time, so a large network is not saved after every pool.


def autocast_type(precision: str, device: torch.device) -> torch.dtype | None:
    """None is FP32. A CPU trains FP16 recipes in FP32, since few CPUs have FP16 instructions."""
    return {"bf16": torch.bfloat16, "fp16": torch.float16 if device.type == "cuda" else None}.get(precision)


class Trainer:
    def __init__(
        self, recipe: Recipe, mixture: Mixture, out: Path, distributed: Distributed, start: Checkpoint | None = None
    ) -> None:
        """`start` gives the initial weights. If it also holds a run's state, that run is resumed."""
        self.recipe, self.mixture, self.out, self.distributed = recipe, mixture, out, distributed
        torch.manual_seed(recipe.seed)
        self.network = (start.network(recipe.network.heads) if start else recipe.network.build()).to(distributed.device)
        dtype = autocast_type(recipe.precision, distributed.device)
        for part in self.network.modules():
            if isinstance(part, MixedPrecision):
                part.dtype = dtype
        self.scaler = torch.amp.GradScaler(distributed.device.type, enabled=dtype == torch.float16)
        self.optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=recipe.weight_decay, fused=True)
        self.batcher = Batcher(self.network, recipe.network.voxel_grid, distributed.device)
        self.earlier_runs = start.history if start else []
        self.pools, self.steps, self.seconds = 0, 0, 0.0
        self.figures: dict[str, float] = {}
        if start and start.run:
            *self.earlier_runs, current = start.history
            self.pools, self.steps, self.seconds = start.run["pools"], current["steps"], current["seconds"]
            self.figures = current["validation"]
            self.optimiser.load_state_dict(start.run["optimiser"])
            self.scaler.load_state_dict(start.run.get("scaler") or self.scaler.state_dict())
        self._parallel = distributed.wrap(self.network)
        self._clock = time.process_time if recipe.clock == "cpu" else time.monotonic
        self._next_save = 0.0

    @property
    def progress(self) -> float:
        budget = 60 * self.recipe.minutes if self.recipe.minutes else math.inf
        return min(max(self.steps / self.recipe.steps, self.seconds / budget), 1)

    def run(self, validation: Validation | None = None) -> Checkpoint:
        every = self.recipe.validate_every
        with Monitor(self.out, self.steps, self.progress, self.distributed.is_main) as monitor:
            while self.progress < 1:
                validations = self.steps // every
                monitor.losses(self._train_on_pool(monitor), self.steps)
                if validation and (self.steps // every > validations or self.progress == 1):
                    self.figures = validation(self.network)
                    monitor.validation(self.figures, validation.picture(self.network), self.steps)
                if self.distributed.is_main and (time.monotonic() >= self._next_save or self.progress == 1):
                    began = time.monotonic()
                    self._checkpoint(with_run=True).save(self.out / CHECKPOINT)
                    self._next_save = began + (time.monotonic() - began) / SAVING_SHARE
        return self._checkpoint(with_run=False)

    def _train_on_pool(self, monitor: Monitor) -> dict[str, float]:
        recipe, began, number = self.recipe, self._clock() - self.seconds, self.pools + self.distributed.rank
        rng = np.random.default_rng([recipe.seed, number])
        samples = [to_sample(window, self.batcher.grid) for window in self.mixture.windows(number, rng)]
        pool = Pool(samples, self.batcher, rng)
        losses = defaultdict(list)
        self.network.train()
        for batch in pool.batches(recipe.visits, recipe.batch):
            estimate = self._parallel(batch.inputs)
            for name, value in self._step(estimate, batch).items():
                losses[name].append(value)
            if "prior" in self.network.INPUTS:
                pool.remember(estimate.motion)
            self.steps, self.seconds = self.steps + 1, self.distributed.maximum(self._clock() - began)
            monitor.advance(self.progress)
            if self.progress == 1:
                break
        self.pools += self.distributed.world_size
        return {name: float(np.mean(values)) for name, values in losses.items()}

    def _step(self, estimate: Estimate, batch: Batch) -> dict[str, float]:
        recipe, terms = self.recipe, self._losses(estimate, batch)
        count, scaler = len(estimate.motion), self.scaler
        loss = torch.stack([getattr(recipe.loss, name) * (term.sum() / count) for name, term in terms.items()]).sum()
        self.optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.unscale_(self.optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), recipe.clip or math.inf, foreach=True)
        # In FP16 a gradient overflows now and then by design: the scaler skips that step.
        if self.distributed.maximum(not (loss.isfinite() and (norm.isfinite() or scaler.is_enabled()))):
            raise self._diverged()
        rate = recipe.learning_rate * SCHEDULES[recipe.schedule](self.progress, recipe.warm_up)
        self.optimiser.param_groups[0]["lr"] = rate
        scaler.step(self.optimiser)
        scaler.update()
        return {"total": loss.item(), "learning_rate": rate} | {
            name: term.mean().item() for name, term in terms.items()
        }

    def _losses(self, estimate: Estimate, batch: Batch) -> dict[str, Tensor]:
        # The losses compute indices from the motion, so NaN must not reach them.
        if self.distributed.maximum(not estimate.motion.isfinite().all()):
            raise self._diverged()
        terms: dict[str, Tensor] = {}
        for indices, target in batch.targets:
            part, extent = estimate.select(indices), batch.inputs.extent[indices]
            if isinstance(target, Labels):
                terms |= supervised_losses(part, target, extent, self.recipe.error_power or self.network.ERROR_POWER)
            else:
                terms |= label_free_losses(part, target, extent, self.recipe)
        return terms

    def _diverged(self) -> RadflowError:
        return RadflowError(
            f"the loss stopped being a number (NaN) at step {self.steps + 1}: lower learning_rate; "
            f"any checkpoint in {self.out} is from before"
        )

    def _checkpoint(self, with_run: bool) -> Checkpoint:
        current = {
            "recipe": self.recipe.model_dump(),
            "steps": self.steps,
            "seconds": self.seconds,
            "validation": self.figures,
        }
        run = {"pools": self.pools, "optimiser": self.optimiser.state_dict(), "scaler": self.scaler.state_dict()}
        weights = {name: tensor.cpu() for name, tensor in self.network.state_dict().items()}
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self._diverged()
        return Checkpoint(self.recipe.network, weights, [*self.earlier_runs, current], run if with_run else None)
