"""The training loop. A run's course follows from its recipe alone, so a resumed run ends as an unbroken one does."""

from __future__ import annotations

import logging
import math
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from radflow_ros.errors import RadflowError
from radflow_ros.simulation.random_scenes import random_clip
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.networks.unet import Reduced
from radflow_ros.training.pool import Batch, Batcher, Pool
from radflow_ros.training.recipe import Recipe
from radflow_ros.training.samples import simulated_sample
from radflow_ros.training.supervised_loss import supervised_losses
from radflow_ros.training.validation import Validation

log = logging.getLogger(__name__)


def one_cycle(progress: float, peak_at: float) -> float:
    """The learning rate over its peak: linearly up from a twenty-fifth, then linearly down to zero."""
    return 0.04 + 0.96 * progress / peak_at if progress < peak_at else (1 - progress) / (1 - peak_at)


class Trainer:
    def __init__(self, recipe: Recipe, out: Path, start: Checkpoint | None = None) -> None:
        """`start` gives the first weights; if it holds a run's state, that run goes on."""
        self.recipe, self.out = recipe, out
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(recipe.seed)
        self.network = (start.network() if start else recipe.network.build()).to(device)
        for part in self.network.modules():
            if isinstance(part, Reduced) and recipe.precision == "bf16":
                part.mixed = torch.bfloat16
        self.optimiser = torch.optim.AdamW(self.network.parameters(), weight_decay=recipe.weight_decay, fused=True)
        self.batcher = Batcher(recipe.network.grid, device)
        self.earlier_runs = start.history if start else []
        self.pools, self.steps, self.seconds = 0, 0, 0.0
        self.figures: dict[str, float] = {}
        if start and start.run:
            *self.earlier_runs, own = start.history
            self.pools, self.steps, self.seconds = start.run["pools"], own["steps"], own["seconds"]
            self.figures = own["validation"]
            self.optimiser.load_state_dict(start.run["optimiser"])

    @property
    def progress(self) -> float:
        budget = 60 * self.recipe.minutes if self.recipe.minutes else math.inf
        return min(max(self.steps / self.recipe.steps, self.seconds / budget), 1)

    def run(self) -> Checkpoint:
        recipe = self.recipe
        validation = Validation(recipe.validation_windows, recipe.network.grid, self.batcher)
        shape = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        with (
            SummaryWriter(self.out / "curves", purge_step=self.steps + 1) as curves,
            tqdm(desc="training", total=1.0, initial=self.progress, bar_format=shape, disable=None) as bar,
        ):
            while self.progress < 1:
                validations = self.steps // recipe.validate_every
                for name, value in self._learn_from_pool().items():
                    curves.add_scalar(f"loss/{name}", value, self.steps)
                if self.steps // recipe.validate_every > validations or self.progress == 1:
                    self.figures = validation(self.network)
                    for name, value in self.figures.items():
                        curves.add_scalar(f"relative_error/{name}", value, self.steps)
                    report = ", ".join(f"{name} {value:.3f}" for name, value in self.figures.items())
                    bar.write(f"step {self.steps}: relative error on {report}")
                self._checkpoint(with_run=True).save(self.out / "checkpoint.pt")
                bar.update(self.progress - bar.n)
        return self._checkpoint(with_run=False)

    def _learn_from_pool(self) -> dict[str, float]:
        recipe, began = self.recipe, time.monotonic() - self.seconds
        rng = np.random.default_rng([recipe.seed, self.pools])
        numbers = range(self.pools * recipe.pool, (self.pools + 1) * recipe.pool)
        clips = (random_clip(recipe.seed + 1, number, recipe.scenes) for number in numbers)
        pool = Pool([simulated_sample(clip, recipe.network.grid, erasing=rng) for clip in clips], self.batcher, rng)
        losses = []
        for batch in pool.batches(recipe.visits, recipe.batch):
            losses.append(self._step(batch, pool))
            self.steps, self.seconds = self.steps + 1, time.monotonic() - began
            if self.progress == 1:
                break
        self.pools += 1
        return {name: float(np.mean([terms[name] for terms in losses])) for name in losses[0]}

    def _step(self, batch: Batch, pool: Pool) -> dict[str, float]:
        recipe = self.recipe
        estimate = self.network.improve(batch.products, batch.prior)
        terms = supervised_losses(estimate, batch.motion, batch.flow, batch.weight, batch.extent)
        self.optimiser.zero_grad()
        torch.stack([getattr(recipe.loss, name) * term.mean() for name, term in terms.items()]).sum().backward()
        if not torch.nn.utils.clip_grad_norm_(self.network.parameters(), recipe.clip, foreach=True).isfinite():
            raise RadflowError(
                f"the loss stopped being a number at step {self.steps + 1}: lower learning_rate; "
                f"any checkpoint in {self.out} is from before"
            )
        self.optimiser.param_groups[0]["lr"] = recipe.learning_rate * one_cycle(self.progress, recipe.warm_up)
        self.optimiser.step()
        pool.remember(estimate.motion)
        return {name: term.mean().item() for name, term in terms.items()}

    def _checkpoint(self, with_run: bool) -> Checkpoint:
        own = {
            "recipe": self.recipe.model_dump(),
            "steps": self.steps,
            "seconds": self.seconds,
            "validation": self.figures,
        }
        run = {"pools": self.pools, "optimiser": self.optimiser.state_dict()} if with_run else None
        weights = {name: tensor.cpu() for name, tensor in self.network.state_dict().items()}
        return Checkpoint(self.recipe.network, weights, [*self.earlier_runs, own], run)
