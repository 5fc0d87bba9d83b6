"""A model file, ready to run one iteration at a time."""

from __future__ import annotations

import math
from pathlib import Path

import onnx.utils

from radflow_ros.errors import RadflowError
from radflow_ros.flow.fields import Fields
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.model.file import MOMENTS, OUTPUTS, read_model, shapes
from radflow_ros.flow.model.session import Session
from radflow_ros.flow.warp import Warp


class Model:
    """Any number of estimators and threads may share one."""

    def __init__(self, path: Path, device: str, whole: bool = False, cuda_graph: bool = False) -> None:
        """With `whole`, the graph does its own warp. Otherwise our kernel replaces that part, if the graph has it."""
        graph, info = read_model(path)
        found = shapes(graph)
        self.network, self.device, self.precision, self.grid = info.network, device, info.precision, info.grid
        self.field_shape, self.takes_prior = found["motion"][2:], "prior" in found
        self._moments = None if whole else found.get(MOMENTS)
        try:
            if self._moments:
                graph = onnx.utils.Extractor(graph).extract_model([MOMENTS, "prior"], list(OUTPUTS))
            self._session = Session(graph.SerializeToString(), device, info.precision, cuda_graph)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise RadflowError(f"{path} does not run on {device}: {' '.join(str(error).split())[:300]}") from error

    def warp(self, extent: Floats) -> Warp | None:
        """A warp kernel for one sensor, or None if the graph warps by itself."""
        return Warp(self.grid, self._moments[1:], extent) if self._moments and isinstance(self.grid, Grid) else None

    def run(self, **inputs: Floats) -> Fields:
        """`model/file.py` names the inputs. With a warp kernel, `moments` stands in for the voxel."""
        fields = Fields(**self._session.run(inputs))
        if not all(math.isfinite(field.sum()) for field in fields):
            raise RadflowError("the model gave values that are not numbers: train or export it again")
        return fields
