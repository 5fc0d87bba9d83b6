"""Training's files: a network's weights, with or without the state of the run that made them."""

from __future__ import annotations

import pickle
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from radflow_ros.errors import RadflowError
from radflow_ros.files import replacing
from radflow_ros.flow.grid import Grid
from radflow_ros.training.networks.catalogue import Architecture
from radflow_ros.training.networks.deblur_net import DeblurNet

FORMAT = "radflow_checkpoint_version"
VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    architecture: Architecture
    weights: dict[str, torch.Tensor]
    history: list[dict[str, Any]]  # For each run behind the weights, oldest first: its recipe, steps and validation.
    run: dict[str, Any] | None = None  # what `--resume` needs

    def network(self) -> DeblurNet:
        network = self.architecture.build()
        network.load_state_dict(self.weights)
        return network

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            torch.save({FORMAT: VERSION, **asdict(self)}, file)

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        foreign = RadflowError(f"{path} is not a radflow checkpoint: give a weights.pt that `radflow train` wrote")
        with path.open("rb") as file:
            try:
                stored = torch.load(file, map_location="cpu", weights_only=True)
            except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
                raise foreign from error
        if not isinstance(stored, dict) or FORMAT not in stored:
            raise foreign
        if stored[FORMAT] > VERSION:
            raise RadflowError(f"{path} has format {stored[FORMAT]}, newer than this release's: upgrade radflow_ros")
        architecture = Architecture(**stored["architecture"] | {"grid": Grid(**stored["architecture"]["grid"])})
        return cls(architecture, stored["weights"], stored["history"], stored["run"])
