"""Where training's windows come from: simulation and users' files, mixed by chance."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from numpy.random import Generator

from radflow_ros.errors import RadflowError
from radflow_ros.simulation.random_scenes import random_clip
from radflow_ros.training.data.simulated import simulated_window
from radflow_ros.training.data.windows import TrainingWindow
from radflow_ros.training.recipe import Recipe

FILE_SOURCES = ("recordings", "mvsec", "dsec")
SHORTEST = 0.6  # A stored window is cut to a random length, of at least this share.


def chances(recipe: Recipe) -> dict[str, float]:
    """The probability of each source. A source for which no files are given is left out."""
    shares = recipe.mix.model_dump()
    for name in FILE_SOURCES:
        if getattr(recipe, name) and not shares[name]:
            recipes = "adapt, label-free or paper" if name == "recordings" else "finetune"
            raise RadflowError(f"this recipe's mix.{name} is 0, so it would ignore those files: use --recipe {recipes}")
        shares[name] *= bool(getattr(recipe, name))
    if recipe.held_out and not recipe.recordings:
        raise RadflowError("this recipe learns from a recording: name one, as in `--recipe adapt my_flight.bag`")
    if not (total := sum(shares.values())):
        raise RadflowError(
            "there is nothing to learn from: name the files for the recipe's mix, or add simulation to it"
        )
    return {name: share / total for name, share in shares.items() if share}


class Mixture:
    def __init__(self, recipe: Recipe, stored: dict[str, list[Path]]) -> None:
        """`stored` are the windows that were cut from files, by source."""
        self._recipe, self._stored, self._chances = recipe, stored, chances(recipe)

    def windows(self, pool: int, rng: Generator) -> Iterator[TrainingWindow]:
        """The windows of the pool with this number."""
        recipe, names = self._recipe, list(self._chances)
        for number in range(pool * recipe.pool, (pool + 1) * recipe.pool):
            source = names[0] if len(names) == 1 else rng.choice(names, p=list(self._chances.values()))
            if source in FILE_SOURCES:
                paths = self._stored[source]
                window = TrainingWindow.load(paths[rng.integers(len(paths))]).shortened(rng.uniform(SHORTEST, 1))
                yield window.cropped(rng) if rng.random() < recipe.crop else window
            else:
                labelled = source == "simulation"
                with_frames = not labelled and rng.random() < recipe.simulated_frames
                yield simulated_window(random_clip(recipe.seed + 1, number, recipe.scenes), rng, labelled, with_frames)
