"""What is being evaluated: the deployed estimator with one model, beside zero flow and perhaps DIS."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from radflow_ros.evaluation.dis import dis_flow
from radflow_ros.events.batch import Size
from radflow_ros.flow.estimator import FlowEstimator
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.model.backend import load_model
from radflow_ros.flow.result import FlowResult
from radflow_ros.settings import Settings

OURS, DIS, INFORMED_DIS, ZERO = "radflow", "dis", "informed_dis", "zero_flow"
LABELS = {OURS: "radflow", DIS: "DIS", INFORMED_DIS: "DIS told the speed", ZERO: "zero flow"}


class EvaluatedModel:
    def __init__(self, settings: Settings | None = None, dis: bool = False, pictures: bool = False) -> None:
        """With `pictures`, the protocols keep some images for a report."""
        self.settings, self.pictures = settings or Settings(), pictures
        self.methods = (OURS, DIS, ZERO) if dis else (OURS, ZERO)
        self._model = load_model(self.settings)

    def estimator(self, size: Size, dense: bool = True) -> FlowEstimator:
        return FlowEstimator(size, replace(self.settings, dense=dense), self._model)

    def flows(self, result: FlowResult) -> dict[str, Floats]:
        """Each method's flow from the estimate's window: (height, width, 2) in px/s, with zero in place of NaN."""
        flows = {OURS: np.nan_to_num(result.flow)}
        if DIS in self.methods:
            flows[DIS] = dis_flow(result.window_events, result.size, result.t_ns, result.window_ns)
        return {**flows, ZERO: np.zeros_like(result.flow)}

    def protocol(self) -> dict[str, object]:
        baseline = "OpenCV's DIS, medium preset, between the halves of radflow's own window, on the same events"
        return {
            "model": self.settings.model or self._model.network,
            "device": f"{self._model.device}, {self._model.precision}",
            "estimator": f"as deployed, streaming at {self.settings.rate:g} Hz",
            "causal": True,
            **({"baseline": baseline} if DIS in self.methods else {}),
        }
