"""Where training's windows come from: simulation and users' files, mixed by chance."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch.utils.data import Dataset

from radflow_ros.errors import RadflowError
from radflow_ros.simulation.draw import log_uniform
from radflow_ros.simulation.random_scenes import random_clip
from radflow_ros.training.data.samples import Sample, to_sample
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.data.windows import TrainingWindow
from radflow_ros.training.recipe import Recipe

# Each source that comes from files, and the recipe's key that names them.
FILE_SOURCES = {"recordings": "recordings", "hindsight": "recordings", "mvsec": "mvsec", "dsec": "dsec"}
LABELLED = ("simulation", "hindsight", "mvsec", "dsec")
MAX_COUNT = 60_000  # in a cell of the voxel. Samples are kept in FP16, which ends near there.
SHORTEST = 0.6  # A stored window is cut to a random length, of at least this share.
# A search also tries far shorter windows. Without labels for those, a network takes the readout's sweep for motion.
GLIMPSE_CHANCE, SHORTEST_GLIMPSE = 0.2, 0.01


def chances(recipe: Recipe) -> dict[str, float]:
    """The probability of each source. A source for which no files are given is left out."""
    shares = recipe.mix.model_dump()
    for name, key in FILE_SOURCES.items():
        if getattr(recipe, key) and not any(shares[other] for other in shares if FILE_SOURCES.get(other) == key):
            recipes = "adapt, label-free or paper" if key == "recordings" else "finetune"
            raise RadflowError(f"this recipe's mix.{name} is 0, so it would ignore those files: use --recipe {recipes}")
        shares[name] *= bool(getattr(recipe, key))
    if recipe.held_out and not recipe.recordings:
        raise RadflowError("this recipe learns from a recording: name one, as in `--recipe adapt my_flight.bag`")
    if not (total := sum(shares.values())):
        raise RadflowError(
            "there is nothing to learn from: name the files for the recipe's mix, or add simulation to it"
        )
    return {name: share / total for name, share in shares.items() if share}


class Mixture(Dataset[Sample]):
    """An endless series of samples: from the recipe's sources with labels, or else from those without.

    `stored` are the windows that were cut from files, by source. `share` is the chance of all its sources together.
    """

    def __init__(self, recipe: Recipe, stored: dict[str, list[Path]], labelled: bool) -> None:
        self.recipe, self._stored, self._labelled = recipe, stored, labelled
        self._chances = {name: share for name, share in chances(recipe).items() if (name in LABELLED) == labelled}
        self.share = sum(self._chances.values())

    def __getitem__(self, number: int) -> Sample:
        sample = to_sample(self.window(number), self.recipe.network.voxel_grid)
        return sample._replace(voxel=sample.voxel.clamp(-MAX_COUNT, MAX_COUNT).half())

    def window(self, number: int) -> TrainingWindow:
        recipe = self.recipe
        if self._labelled and recipe.labelled_windows:
            number %= recipe.labelled_windows
        rng = np.random.default_rng([recipe.seed, self._labelled, number])
        source = rng.choice(list(self._chances), p=np.divide(list(self._chances.values()), self.share))
        if source in FILE_SOURCES:
            paths = self._stored[source]
            is_glimpse = self._labelled and rng.random() < GLIMPSE_CHANCE
            share = log_uniform(rng, SHORTEST_GLIMPSE, SHORTEST) if is_glimpse else rng.uniform(SHORTEST, 1)
            window = TrainingWindow.load(paths[rng.integers(len(paths))]).shortened(share)
            window = window.cropped(rng) if rng.random() < recipe.crop else window
            return replace(window, truth=window.truth if self._labelled else None, is_exact=source != "hindsight")
        with_frames = not self._labelled and rng.random() < recipe.simulated_frames
        return simulated_window(random_clip(recipe.seed + 1, number, recipe.scenes), rng, self._labelled, with_frames)


def mixtures(recipe: Recipe, stored: dict[str, list[Path]]) -> list[Mixture]:
    return [mixture for labelled in (True, False) if (mixture := Mixture(recipe, stored, labelled)).share]
