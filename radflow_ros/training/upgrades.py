"""Checkpoints of earlier formats, brought up to date so that their networks give what they gave."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

OFF = -20.0  # log odds
# Format 2 gave `least-squares` the backdrop and the upsampler. By tensor: the axis that grew, and what fills it.
WIDENED = {
    "describe.inner.0.0.weight": (1, [0.0] * 2),
    "weigh.weight": (0, [0.0]),
    "weigh.bias": (0, [OFF]),
    "decide.inner.enter.0.0.weight": (1, [0.0] * 11),
    "head.weight": (0, [0.0] * 26),
    "head.bias": (0, [OFF] + [0.0] * 25),
}


def upgraded(stored: dict[str, Any], version: int) -> dict[str, Any]:
    """Changes `stored` in place."""
    if version < 3:  # Until then, `default` was the name of `least-squares`.
        for network in (stored["architecture"], *(run["recipe"]["network"] for run in stored["history"])):
            network["name"] = "least-squares" if network["name"] == "default" else network["name"]
    if version < 2 and stored["architecture"]["name"] == "least-squares":
        weights = stored["weights"]
        # The optimiser numbers the parameters in the weights' order.
        moments = stored["run"]["optimiser"]["state"] if stored["run"] else {}
        for name, (axis, values) in WIDENED.items():
            weights[name] = _widened(weights[name], axis, values)
            if state := moments.get(list(weights).index(name)):
                state["exp_avg"] = _widened(state["exp_avg"], axis, [0.0] * len(values))
                typical = float(state["exp_avg_sq"].mean())  # With zero, the first steps would be far too long.
                state["exp_avg_sq"] = _widened(state["exp_avg_sq"], axis, [typical] * len(values))
    return stored


def _widened(tensor: Tensor, axis: int, values: list[float]) -> Tensor:
    rest = tensor.movedim(axis, -1)
    return torch.cat([rest, torch.tensor(values).expand(*rest.shape[:-1], -1)], dim=-1).movedim(-1, axis).contiguous()
