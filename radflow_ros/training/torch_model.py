"""A torch network in the estimator, in place of a model file. That saves an export for each candidate to be scored."""

from __future__ import annotations

import numpy as np
import torch

from radflow_ros.flow.fields import Fields
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.model.iteration import Model
from radflow_ros.training.checkpoint import Checkpoint
from radflow_ros.training.export.graph import model_outputs
from radflow_ros.training.networks.interface import Inputs
from radflow_ros.training.networks.refiner.network import has_warp_kernel


class TorchModel(Model):
    def __init__(self, checkpoint: Checkpoint, device: torch.device) -> None:
        network = self.module = checkpoint.network().to(device).eval()
        self.network, self.grid = checkpoint.architecture.name, checkpoint.architecture.voxel_grid
        self.device, self.precision = str(device), "FP32"
        self.field_shape, self.takes_prior = network.field, "prior" in network.inputs
        self._moments = (1, *network.warp.shape) if has_warp_kernel(network) else None

    @torch.no_grad()
    def run(self, **inputs: Floats) -> Fields:
        given = {name: torch.tensor(array[None], device=self.device) for name, array in inputs.items()}
        unread = dict.fromkeys(("voxel", "extent"), torch.empty(0))  # `moments` can stand in for these.
        outputs = model_outputs(self.module(Inputs(**unread | given)))
        return Fields(*(np.ascontiguousarray(field[0].cpu()) for field in outputs))
