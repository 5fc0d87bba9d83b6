"""`weights.pt` and `checkpoint.pt`: a network's weights, and in the second the state that resumes its run."""

from __future__ import annotations

import os
import warnings
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch

from radflow_ros.errors import RadflowError
from radflow_ros.flow.grid import grid_kind
from radflow_ros.io.writers.atomic import replacing
from radflow_ros.training.networks.catalogue import Architecture
from radflow_ros.training.networks.interface import Network
from radflow_ros.training.upgrades import upgraded

VERSION_KEY = "radflow_checkpoint_version"
VERSION = 5


@dataclass(frozen=True)
class Checkpoint:
    architecture: Architecture
    weights: dict[str, torch.Tensor]
    history: list[dict[str, Any]]  # For each run behind the weights, oldest first: its recipe, steps and validation.
    run: dict[str, Any] | None = None  # what `--resume` needs

    def network(self, heads: Literal[1, 4] = 1) -> Network:
        """Cycle heads that the checkpoint lacks get new, random weights."""
        network = replace(self.architecture, heads=heads).build()
        weights = {name: tensor for name, tensor in self.weights.items() if heads == 4 or not name.startswith("cycle.")}
        fresh = {name: tensor for name, tensor in network.state_dict().items() if name.startswith("cycle.")}
        network.load_state_dict(fresh | weights)
        return network

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            torch.save({VERSION_KEY: VERSION, **vars(self), "architecture": asdict(self.architecture)}, file)
            file.flush()
            os.fsync(file.fileno())  # Days of training must survive a power cut.

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        foreign = RadflowError(f"{path} is not a radflow checkpoint: give a weights.pt that `radflow train` wrote")
        if not path.is_file():
            raise RadflowError(f"there is no file {path}: give a weights.pt that `radflow train` wrote")
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns about the pickle protocol of files that are not ours.
            try:
                stored = torch.load(file, map_location="cpu", weights_only=True)
            except Exception as error:  # Unpickling other bytes can raise nearly anything.
                raise foreign from error
        if not isinstance(stored, dict) or not isinstance(stored.get(VERSION_KEY), int):
            raise foreign
        if stored[VERSION_KEY] > VERSION:
            raise RadflowError(
                f"{path} has format {stored[VERSION_KEY]}, newer than this release's: upgrade radflow_ros"
            )
        try:
            stored = upgraded(stored, stored[VERSION_KEY])
            keys = stored["architecture"]
            architecture = Architecture(**keys | {"grid": grid_kind(keys["grid"])(**keys["grid"])})
            checkpoint = cls(architecture, dict(stored["weights"]), list(map(dict, stored["history"])), stored["run"])
            checkpoint.network(architecture.heads)
        except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise RadflowError(f"{path} is damaged: its weights do not fit its network; give another file") from error
        if not all(tensor.isfinite().all() for tensor in checkpoint.weights.values()):
            raise RadflowError(f"{path} holds weights that are not numbers: give another file")
        return checkpoint
