"""One step of training: the losses, their gradient, and the optimisers. Nothing here waits for the device."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from radflow_ros.training.data.samples import Labels, Observations
from radflow_ros.training.distributed import Distributed
from radflow_ros.training.losses.label_free import label_free_losses
from radflow_ros.training.losses.supervised import supervised_losses
from radflow_ros.training.muon import Muon, is_hidden_matrix
from radflow_ros.training.networks.interface import Inputs, Network
from radflow_ros.training.networks.layers import MixedPrecision
from radflow_ros.training.recipe import Recipe

ADAM_SHARE = 0.5  # of the learning rate, beside Muon


def autocast_type(precision: str, device: torch.device) -> torch.dtype | None:
    """None is FP32. A CPU trains FP16 recipes in FP32, since few CPUs have FP16 instructions."""
    on_gpu = device.type == "cuda"
    if precision == "bf16" or (precision == "auto" and on_gpu and torch.cuda.is_bf16_supported(False)):
        return torch.bfloat16
    return torch.float16 if precision == "fp16" and on_gpu else None


def compiler(wanted: bool | None, device: torch.device) -> Callable[..., Any]:
    """On a GPU the compiled functions are replayed as CUDA graphs, since launching their kernels would take longer."""
    on_gpu = device.type == "cuda"
    if not (on_gpu if wanted is None else wanted):
        return lambda function: function
    return partial(torch.compile, dynamic=False, mode="reduce-overhead" if on_gpu else None)


class Step:
    def __init__(self, network: Network, recipe: Recipe, distributed: Distributed) -> None:
        self._network, self._recipe, self._distributed = network, recipe, distributed
        dtype, compiled = (
            autocast_type(recipe.precision, distributed.device),
            compiler(recipe.compile, distributed.device),
        )
        for part in network.modules():
            if isinstance(part, MixedPrecision):
                part.dtype = dtype
        self._losses = compiled(self.losses)
        self.scaler = torch.amp.GradScaler(distributed.device.type, enabled=dtype == torch.float16)
        # Each optimiser by its key in a checkpoint, with its share of the learning rate.
        self._optimisers: dict[str, tuple[torch.optim.Optimizer, float]]
        if recipe.optimiser == "muon":
            matrices = {name: each for name, each in network.named_parameters() if is_hidden_matrix(name, each)}
            others = [each for name, each in network.named_parameters() if name not in matrices]
            self._optimisers = {
                "optimiser": (torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=0, fused=True), ADAM_SHARE),
                "muon": (Muon(matrices.values(), recipe.weight_decay, compiled), 1),
            }
        else:
            adam = torch.optim.AdamW(network.parameters(), weight_decay=recipe.weight_decay, fused=True)
            self._optimisers = {"optimiser": (adam, 1)}

    def __call__(self, inputs: Inputs, target: Labels | Observations, rate: float) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the motion, and the losses. Their `total` is NaN if the step went wrong."""
        self._network.train().zero_grad()
        motion, terms = self._losses(inputs, target)
        self.scaler.scale(terms["total"]).backward()
        # Muon's CUDA graph may reuse the memory of these.
        motion, terms = motion.clone(), {name: term.detach().clone() for name, term in terms.items()}
        self._distributed.average([each.grad for each in self._network.parameters() if each.grad is not None])
        for optimiser, _ in self._optimisers.values():
            self.scaler.unscale_(optimiser)
        norm = torch.nn.utils.clip_grad_norm_(self._network.parameters(), self._recipe.clip or math.inf)
        for optimiser, share in self._optimisers.values():
            optimiser.param_groups[0]["lr"] = share * rate
            self.scaler.step(optimiser)
        self.scaler.update()
        if not self.scaler.is_enabled():  # In FP16 a gradient overflows now and then by design, and is skipped.
            terms["total"] = terms["total"] + 0 * norm
        return motion, terms

    def losses(self, inputs: Inputs, target: Labels | Observations) -> tuple[Tensor, dict[str, Tensor]]:
        recipe, estimate = self._recipe, self._network(inputs)
        if isinstance(target, Labels):
            terms = supervised_losses(estimate, target, inputs.extent, recipe.error_power or self._network.ERROR_POWER)
        else:
            terms = label_free_losses(estimate, target, inputs.extent, recipe)
        terms = {name: term.mean() for name, term in terms.items()}
        total = torch.stack([getattr(recipe.loss, name) * term for name, term in terms.items()]).sum()
        return estimate.motion.detach(), terms | {"total": total}

    def state_dict(self) -> dict[str, Any]:
        optimisers = {name: optimiser.state_dict() for name, (optimiser, _) in self._optimisers.items()}
        return optimisers | {"scaler": self.scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, (optimiser, _) in self._optimisers.items():
            optimiser.load_state_dict(state[name])
        self.scaler.load_state_dict(state.get("scaler") or self.scaler.state_dict())
