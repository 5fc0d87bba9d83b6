"""What a network costs: its size, its arithmetic, and time and memory as deployed."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from radflow_ros.evaluation.reports.results import Figures
from radflow_ros.evaluation.timing import SIZES
from radflow_ros.training.networks.catalogue import Architecture
from radflow_ros.training.networks.interface import Inputs


def costs(architecture: Architecture, model: Path) -> Figures:
    trained, published = (_parameters_and_flops(each) for each in (architecture, Architecture(architecture.name)))
    figures = {
        "parameters, millions": f"{trained[0] / 1e6:.2f} ({published[0] / 1e6:.2f})",
        "GFLOPs an iteration": f"{trained[1] / 1e9:.2f} ({published[1] / 1e9:.2f})",
    }
    for width, height in SIZES:
        # In a process of its own, so that the peak is this model's, without torch.
        command = [sys.executable, "-m", "radflow_ros.evaluation.footprint", str(model), str(width), str(height)]
        figures[f"{width}×{height}"] = subprocess.check_output(command, text=True).strip()
    return figures


@torch.no_grad()
def _parameters_and_flops(architecture: Architecture) -> tuple[int, int]:
    """Only convolutions and matrix products are counted. A multiply-add is two operations."""
    network = replace(architecture, heads=1).build().eval()
    with FlopCounterMode(display=False) as counter:
        network(
            Inputs(torch.zeros(1, *architecture.voxel_grid.shape), torch.zeros(1, 2, *network.field), torch.ones(1, 2))
        )
    return sum(parameter.numel() for parameter in network.parameters()), counter.get_total_flops()
