"""A round after measuring, with the weights of a model's graph, as compiled kernels for a CPU."""

from __future__ import annotations

import threading
from collections.abc import Mapping

import numpy as np
from onnx.utils import Extractor

from radflow_ros.flow.cpu.features import AGREEMENT, POSEDNESS, SEEN, SHARED, SPEED, ratios, sights
from radflow_ros.flow.cpu.planes import pad
from radflow_ros.flow.cpu.solve import Solver
from radflow_ros.flow.cpu.stacks import Decide, Describe
from radflow_ros.flow.cpu.verdict import verdict
from radflow_ros.flow.grid import Floats, Grid
from radflow_ros.flow.lattice import FIELD, MEASURES, RIVALS, TO_CELLS
from radflow_ros.flow.model_file import MEASURED, OUTPUTS


class Round:
    """Stands in for the `Session` of that part of the graph."""

    field_shape: tuple[int, ...] = FIELD

    def __init__(self, graph: Extractor, grid: Grid, solver: list[float]) -> None:
        self.input_shapes = {MEASURED: (sum(MEASURES), *FIELD), "prior": (2, *FIELD)}
        self._decide = Decide(graph)
        self._describe = Describe(graph, self._decide.input[:-SEEN])
        self._solve, self._in_use = Solver(grid, solver), threading.Lock()
        self._padded = np.empty((2, *(side + 2 * np.abs(RIVALS).max() for side in FIELD)), np.float32)

    def run(self, inputs: Mapping[str, Floats]) -> dict[str, Floats]:
        measured, motion = inputs[MEASURED], inputs["prior"] * TO_CELLS
        describe, decide = self._describe, self._decide
        with self._in_use:
            equations, seen = ratios(measured, describe.input), decide.input[-SEEN:]
            describe()
            posedness, shared = seen[POSEDNESS:SPEED], seen[SHARED : SHARED + 1]
            solutions = self._solve(equations, describe.weighing, measured[AGREEMENT:], motion, posedness, shared)
            sights(measured, solutions, pad(motion, self._padded), seen)
            decide()
            outputs = verdict(measured, solutions, self._padded, seen, decide.heads, decide.contest)
        return dict(zip(OUTPUTS, outputs, strict=True))
