"""The default network's two stacks of convolutions, with the weights of a model's graph.

Their layers come in the order of `training/networks/deblur_net.py` and `unet.py`, which explain them.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from onnx import numpy_helper
from onnx.utils import Extractor

from radflow_ros.flow.cpu.convolution import Filters, Step, convolution, from_planes
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.lattice import FIELD
from radflow_ros.flow.model_file import STACKS
from radflow_ros.jit import kernel
from radflow_ros.simd import LANES, load, store

F = np.float32
HALVINGS = 3  # in the U-Net


class _Stack:
    """Its inputs and outputs are (channels, *FIELD), and stay in place. Call it to run it."""

    def __init__(self, graph: Extractor, ends: tuple[str, ...]) -> None:
        part = graph.extract_model([ends[0]], list(ends[1:])).graph
        stored = {tensor.name: numpy_helper.to_array(tensor).astype(F) for tensor in part.initializer}
        if not all(np.isfinite(values).all() for values in stored.values()):  # A ReLU might hide them.
            raise ValueError("some of its weights are not numbers: train or export it again")
        self._layers = [
            Filters(*map(stored.__getitem__, node.input[1:])) for node in part.node if node.op_type == "Conv"
        ]
        self._steps: list[Step] = []
        self.input = np.zeros((self._layers[0].weights.shape[1], *FIELD), F)
        step, image = from_planes(self._layers.pop(0), self.input)
        self._steps.append(step)
        self._entered = self._convolved(image)

    def __call__(self) -> None:
        for step in self._steps:
            step()

    def _convolved(self, image: Floats, stride: int = 1, relu: bool = True) -> Floats:
        step, result = convolution(self._layers.pop(0), image, stride, relu)
        self._steps.append(step)
        return result

    def _head(self, image: Floats) -> Floats:
        planes = np.zeros((len(self._layers[0].bias), *FIELD), F)
        self._steps.append(partial(_to_planes, self._convolved(image, relu=False), planes))
        return planes


class Describe(_Stack):
    def __init__(self, graph: Extractor, features: Floats) -> None:
        super().__init__(graph, STACKS[0])
        self._steps.append(partial(_to_planes, self._entered, features))
        self.weighing = self._head(self._entered)


class Decide(_Stack):
    def __init__(self, graph: Extractor) -> None:
        super().__init__(graph, STACKS[1])
        levels = [self._entered]
        for _ in range(HALVINGS):
            levels.append(self._convolved(self._convolved(levels[-1], stride=2)))
        image, (weights, bias) = levels.pop(), self._layers.pop(0)
        self._steps.append(partial(_add_whole, image, weights.reshape(len(bias), -1), bias))
        for skip in reversed(levels):
            self._steps.append(partial(_add_doubled, self._convolved(image, relu=False), skip))
            image = self._convolved(skip)
        self.heads, self.contest = self._head(image), self._head(image)


@kernel
def _add_whole(image: Floats, weights: Floats, bias: Floats) -> None:
    """Add a linear function of the image's mean."""
    (rows, columns, _), sums = image.shape, np.zeros(len(bias), F)
    for row in range(1, rows - 1):
        for column in range(1, columns - 1):
            for k in range(len(bias)):
                sums[k] += image[row, column, k]
    for k in range(len(bias)):
        added = F(0)
        for i in range(len(bias)):
            added += weights[k, i] * sums[i]
        for row in range(1, rows - 1):  # Slices would take seconds to compile.
            for column in range(1, columns - 1):
                image[row, column, k] += added / F((rows - 2) * (columns - 2)) + bias[k]


@kernel
def _add_doubled(small: Floats, image: Floats) -> None:
    """Add `small`, resized bilinearly to twice its size."""
    (rows, columns, channels), stride = small.shape, image.shape[1]
    for row in range(2, 2 * rows - 2):
        near, far = row // 2 * columns, min(max(row // 2 + 2 * (row % 2) - 1, 1), rows - 2) * columns
        for column in range(2, 2 * columns - 2):
            here, beside = column // 2, min(max(column // 2 + 2 * (column % 2) - 1, 1), columns - 2)
            a, b, c, d = near + here, near + beside, far + here, far + beside
            for k in range(0, channels, LANES):
                at = ((row - 1) * stride + column - 1) * channels + k
                sides = load(small, b * channels + k) + load(small, c * channels + k)
                corners = 9 / 16 * load(small, a * channels + k) + 1 / 16 * load(small, d * channels + k)
                store(image, at, load(image, at) + corners + 3 / 16 * sides)


@kernel
def _to_planes(image: Floats, planes: Floats) -> None:
    for row in range(FIELD[0]):
        for channel in range(len(planes)):
            for column in range(FIELD[1]):
                planes[channel, row, column] = image[row + 1, column + 1, channel]
