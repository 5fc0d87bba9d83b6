"""The training loop. All randomness follows from the recipe, so a resumed run ends with the same weights."""

from __future__ import annotations

import math
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from radflow_ros.errors import RadflowError
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.data.batches import network_inputs
from radflow_ros.training.data.loading import sharing_cores, worker_count
from radflow_ros.training.data.mixture import mixtures
from radflow_ros.training.data.replay import Replay, fitting_capacity
from radflow_ros.training.distributed import Distributed
from radflow_ros.training.monitor import Monitor
from radflow_ros.training.recipe import Recipe
from radflow_ros.training.schedules import SCHEDULES
from radflow_ros.training.step import Step
from radflow_ros.training.validation import Validation

CHECKPOINT = "checkpoint.pt"
SAVING_SHARE = 0.01  # Saving takes at most this share of the time.
GPU_ROUND = 20  # steps that are queued on a GPU before the host reads their losses, and so waits for it


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        stored: dict[str, list[Path]],
        out: Path,
        distributed: Distributed,
        start: Checkpoint | None = None,
    ) -> None:
        """`stored` is as for `Mixture`. `start` gives the initial weights, or, with a run's state, resumes that run."""
        self.recipe, self.out, self.distributed = recipe, out, distributed
        torch.manual_seed(recipe.seed)
        self.network = (start.network(recipe.network.heads) if start else recipe.network.build()).to(distributed.device)
        self.step = Step(self.network, recipe, distributed)
        self.earlier_runs = start.history if start else []
        self.steps, self.seconds = 0, 0.0
        self.figures: dict[str, float] = {}
        self._mixtures, self._resumed = mixtures(recipe, stored), start and start.run
        if self._resumed:
            *self.earlier_runs, current = self.earlier_runs
            self.steps, self.seconds, self.figures = current["steps"], current["seconds"], current["validation"]
            self.step.load_state_dict(self._resumed)
        self._capacity: int = (self._resumed["capacity"] if self._resumed else recipe.pool) or distributed.on_main(
            lambda: fitting_capacity(recipe, self._mixtures, distributed.device)
        )
        self._replays: list[Replay] = []
        self._generator = torch.Generator(distributed.device)
        self._clock = time.process_time if recipe.clock == "cpu" else time.monotonic
        self._next_save = 0.0

    @property
    def progress(self) -> float:
        budget = 60 * self.recipe.minutes if self.recipe.minutes else math.inf
        return min(max(self.steps / self.recipe.steps, self.seconds / budget), 1)

    def run(self, validation: Validation | None = None) -> Checkpoint:
        recipe, distributed = self.recipe, self.distributed
        windows_a_step, every = recipe.batch * distributed.world_size, recipe.validate_every
        try:
            if self.progress < 1:
                self._fill_replays()
            with (
                sharing_cores(worker_count(recipe.workers, distributed.device)),
                Monitor(self.out, self.steps, self.progress, windows_a_step, distributed.is_main) as monitor,
            ):
                while self.progress < 1:
                    validations = self.steps // every
                    self._round(monitor)
                    if validation and (self.steps // every > validations or self.progress == 1):
                        self.figures = validation(self.network)
                        monitor.validation(self.figures, validation.picture(self.network), self.steps)
                    if distributed.maximum(time.monotonic() >= self._next_save or self.progress == 1):
                        self._save()
        finally:
            self._replays.clear()  # This ends the workers.
        return self._checkpoint()

    def _fill_replays(self) -> None:
        """A checkpoint holds no windows, since they can be made again. It does hold their estimates."""
        kept = self._resumed["estimates"] if self._resumed else []
        for index, mixture in enumerate(self._mixtures):
            replay = Replay(mixture, self._capacity, self.network.field, self.distributed, self.steps)
            self._replays.append(replay)
            replay.fill(self.steps)
            if kept:
                replay.estimates[: replay.filled] = kept[self.distributed.rank % len(kept)][index]

    def _round(self, monitor: Monitor) -> None:
        began, first, waited = self._clock(), self.steps, 0.0
        losses: list[tuple[list[str], Tensor]] = []
        while len(losses) < (1 if self.distributed.device.type == "cpu" else GPU_ROUND) and self.progress < 1:
            rate = self.recipe.learning_rate * SCHEDULES[self.recipe.schedule](self.progress, self.recipe.warm_up)
            terms = self._train(rate)
            losses.append((list(terms), torch.stack(list(terms.values()))))
            self.steps += 1
            waited += sum(replay.fill(self.steps) for replay in self._replays)
        read = [dict(zip(names, values.tolist(), strict=True)) for names, values in losses]
        wrong = [step for step, terms in enumerate(read, first + 1) if not math.isfinite(terms["total"])]
        if step := self.distributed.maximum(min(wrong, default=0)):
            raise self._diverged(int(step))
        self.seconds += self.distributed.maximum(self._clock() - began)
        monitor.advance(self.steps, self.progress, [terms | {"learning_rate": rate} for terms in read], waited)

    def _train(self, rate: float) -> dict[str, Tensor]:
        """A batch is all with labels or all without, so that a compiled step meets only two shapes."""
        rng = np.random.default_rng([self.recipe.seed, self.steps])
        replay = self._replays[rng.choice(len(self._replays), p=[mixture.share for mixture in self._mixtures])]
        self._generator.manual_seed(int(rng.integers(2**62)) + self.distributed.rank)
        batch, prior = replay.draw(self._generator, *(rng.random(2) < 0.5).tolist())
        motion, terms = self.step(network_inputs(self.network, batch, prior), batch.target, rate)
        if "prior" in self.network.inputs:
            replay.remember(motion)
        return terms

    def _diverged(self, step: int) -> RadflowError:
        return RadflowError(
            f"the loss stopped being a number (NaN) at step {step}: lower learning_rate; "
            f"any checkpoint in {self.out} is from before"
        )

    def _save(self) -> None:
        began = time.monotonic()
        estimates = self.distributed.gathered(
            [each.estimates[: each.filled].to("cpu", copy=True) for each in self._replays]
        )
        if self.distributed.is_main:
            run = self.step.state_dict() | {"capacity": self._capacity, "estimates": estimates}
            self._checkpoint(run).save(self.out / CHECKPOINT)
        self._next_save = began + (time.monotonic() - began) / SAVING_SHARE if self.distributed.is_main else math.inf

    def _checkpoint(self, run: dict[str, object] | None = None) -> Checkpoint:
        current = {
            "recipe": self.recipe.model_dump(),
            "steps": self.steps,
            "seconds": self.seconds,
            "validation": self.figures,
        }
        weights = {name: tensor.cpu() for name, tensor in self.network.state_dict().items()}
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self._diverged(self.steps)
        return Checkpoint(self.recipe.network, weights, [*self.earlier_runs, current], run)
