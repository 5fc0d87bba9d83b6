"""Migrates checkpoints of earlier formats, so that their networks give the same output and their runs resume."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

OFF = -20.0  # a logit that switches a new output off
# Format 2 added global motion and upsampling to `least-squares`. For each tensor: the axis that grew, and its values.
WIDENED = {
    "describe.inner.0.0.weight": (1, [0.0] * 2),
    "weigh.weight": (0, [0.0]),
    "weigh.bias": (0, [OFF]),
    "decide.inner.enter.0.0.weight": (1, [0.0] * 11),
    "head.weight": (0, [0.0] * 26),
    "head.bias": (0, [OFF] + [0.0] * 25),
}
# Format 4 renamed these modules. A key takes the first prefix that matches.
RENAMED = {
    "solve.": "solver.",
    "describe.": "encoder.",
    "weigh.": "weighting.",
    "decide.inner.whole.": "unet.inner.context.",
    "decide.": "unet.",
    "contest.": "selection.",
    "verdict.": "output_heads.",
}


def upgraded(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Changes `stored` in place. The weights keep their order, since the optimiser's state is indexed by it."""
    if version < 3:  # Before format 3, `default` meant `least-squares`.
        for network in (stored["architecture"], *(run["recipe"]["network"] for run in stored["history"])):
            network["name"] = "least-squares" if network["name"] == "default" else network["name"]
    if version < 2 and stored["architecture"]["name"] == "least-squares":
        _widen(stored["weights"], stored["run"]["optimiser"]["state"] if stored["run"] else {})
    if version < 4:
        stored["weights"] = {_renamed(key): tensor for key, tensor in stored["weights"].items()}
    if version < 5:
        _add_replay_buffer(stored)
    return stored


def _add_replay_buffer(stored: dict[str, Any]) -> None:
    """Format 5 also gave the papers' networks a warm start, and `radial-swin` more strides."""
    for network in (stored["architecture"], *(run["recipe"]["network"] for run in stored["history"][-1:])):
        network |= {"warm_start": False, "stride": 4}
    if stored["run"]:
        stored["run"] |= {"capacity": stored["history"][-1]["recipe"]["pool"], "estimates": []}


def _widen(weights: dict[str, Tensor], adam_states: dict[int, dict[str, Tensor]]) -> None:
    for name, (axis, values) in WIDENED.items():
        weights[name] = _widened(weights[name], axis, values)
        if state := adam_states.get(list(weights).index(name)):
            state["exp_avg"] = _widened(state["exp_avg"], axis, [0.0] * len(values))
            typical = float(state["exp_avg_sq"].mean())  # With zero, Adam's first steps would be far too long.
            state["exp_avg_sq"] = _widened(state["exp_avg_sq"], axis, [typical] * len(values))


def _widened(tensor: Tensor, axis: int, values: list[float]) -> Tensor:
    rest = tensor.movedim(axis, -1)
    return torch.cat([rest, torch.tensor(values).expand(*rest.shape[:-1], -1)], dim=-1).movedim(-1, axis).contiguous()


def _renamed(key: str) -> str:
    return next((new + key.removeprefix(old) for old, new in RENAMED.items() if key.startswith(old)), key)
