"""A round after measuring: ONNX Runtime runs the graph's two stacks of convolutions, and kernels do the rest."""

from __future__ import annotations

import threading
from collections.abc import Mapping

import numpy as np
from onnx.utils import Extractor

from radflow_ros.flow.cpu.features import AGREEMENT, POSEDNESS, SEEN, SHARED, SPEED, ratios, sights
from radflow_ros.flow.cpu.planes import pad
from radflow_ros.flow.cpu.solve import Solver
from radflow_ros.flow.cpu.verdict import verdict
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import FIELD, MEASURES, RIVALS, TO_CELLS
from radflow_ros.flow.model_file import MEASURED, OUTPUTS, STACKS
from radflow_ros.flow.session import Session


class Round:
    """Stands in for the `Session` of that part of the graph."""

    field_shape: tuple[int, ...] = FIELD

    def __init__(self, graph: Extractor, grid: Grid, solver: list[float]) -> None:
        self.input_shapes = {MEASURED: (sum(MEASURES), *FIELD), "prior": (2, *FIELD)}
        self._describe, self._decide = (
            Session(graph.extract_model([first], list(others)).SerializeToString(), "cpu") for first, *others in STACKS
        )
        self._solve, self._in_use = Solver(grid, solver), threading.Lock()
        self._padded = np.empty((2, *(side + 2 * np.abs(RIVALS).max() for side in FIELD)), np.float32)

    def run(self, inputs: Mapping[str, Floats]) -> dict[str, Floats]:
        measured, motion = inputs[MEASURED], inputs["prior"] * TO_CELLS
        described, features, weighing = (self._describe.arrays[name] for name in STACKS[0])
        sight, heads, contest = (self._decide.arrays[name] for name in STACKS[1])
        with self._in_use:
            equations, seen = ratios(measured, described), sight[-SEEN:]
            self._describe.run_in_place()
            sight[:-SEEN] = features
            posedness, shared = seen[POSEDNESS:SPEED], seen[SHARED : SHARED + 1]
            solutions = self._solve(equations, weighing, measured[AGREEMENT:], motion, posedness, shared)
            sights(measured, solutions, pad(motion, self._padded), seen)
            self._decide.run_in_place()
            motion, flow, *rest = verdict(measured, solutions, self._padded, seen, heads, contest)
        return dict(zip(OUTPUTS, (motion / TO_CELLS, flow / TO_CELLS, *rest), strict=True))
