"""The default network's two stacks of convolutions, with the weights of a model's graph.

Their layers come in the order of `training/networks/deblur_net.py` and `unet.py`, which explain them.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise

import numpy as np
from onnx import numpy_helper
from onnx.utils import Extractor

from radflow_ros.flow.cpu.convolution import Filters, Step, convolution, from_planes
from radflow_ros.flow.cpu.features import DESCRIBED, SEEN
from radflow_ros.flow.grid import Floats
from radflow_ros.flow.lattice import FIELD, HEADS, RIVALS, SCALES
from radflow_ros.flow.model_file import STACKS
from radflow_ros.jit import kernel
from radflow_ros.simd import LANES, load, store

F = np.float32
Shape = tuple[int, int, int]  # of a layer: its outputs, inputs and side
HALVINGS = 3  # in the U-Net


class _Stack:
    """Its inputs and outputs are (channels, *FIELD), and stay in place. Call it to run it."""

    def __init__(self, layers: list[Filters]) -> None:
        self._layers = layers
        self.input = np.zeros((layers[0].weights.shape[1], *FIELD), F)
        step, image = from_planes(layers.pop(0), self.input)
        self._steps: list[Step] = [step]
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
        layers, width = _layers(graph, STACKS[0]), len(features)
        _check(layers, [(width, DESCRIBED, 1), (width, width, 3), (2 * SCALES + 2, width, 1)])
        super().__init__(layers)
        self._steps.append(partial(_to_planes, self._entered, features))
        self.weighing = self._head(self._entered)


class Decide(_Stack):
    def __init__(self, graph: Extractor) -> None:
        layers = _layers(graph, STACKS[1])
        _check(layers, _shapes([len(layer.bias) for layer in layers[: 2 * HALVINGS + 1 : 2]]))
        super().__init__(layers)
        levels = [self._entered]
        for _ in range(HALVINGS):
            levels.append(self._convolved(self._convolved(levels[-1], stride=2)))
        image, (weights, bias) = levels.pop(), self._layers.pop(0)
        self._steps.append(partial(_add_whole, image, weights.reshape(len(bias), -1), bias))
        for skip in reversed(levels):
            self._steps.append(partial(_add_doubled, self._convolved(image, relu=False), skip))
            image = self._convolved(skip)
        self.heads, self.contest = self._head(image), self._head(image)


def _layers(graph: Extractor, ends: tuple[str, ...]) -> list[Filters]:
    part = graph.extract_model([ends[0]], list(ends[1:])).graph
    stored = {tensor.name: numpy_helper.to_array(tensor).astype(F) for tensor in part.initializer}
    if not all(np.isfinite(values).all() for values in stored.values()):  # A ReLU might hide them.
        raise ValueError("some of its weights are not numbers: train or export it again")
    return [Filters(*(stored[name] for name in node.input[1:])) for node in part.node if node.op_type == "Conv"]


def _shapes(widths: list[int]) -> list[Shape]:
    """Of the second stack's layers, given the channels of the U-Net's levels."""
    first, last, steps = widths[0], widths[-1], list(pairwise(widths))
    down = [shape for a, b in steps for shape in ((b, a, 3), (b, b, 3))]
    up = [shape for a, b in reversed(steps) for shape in ((a, b, 1), (a, a, 3))]
    heads = [(sum(HEADS), first, 1), (1 + len(RIVALS) + 4, first, 1)]
    return [(first, first + SEEN, 1), (first, first, 3), *down, (last, last, 1), *up, *heads]


def _check(layers: list[Filters], shapes: list[Shape]) -> None:
    """The kernels trust their shapes, and another tool may have rewritten the graph."""
    found = [(layer.weights.shape, layer.bias.shape) for layer in layers]
    if found != [((outputs, inputs, side, side), (outputs,)) for outputs, inputs, side in shapes]:
        raise ValueError("its layers are not those of the default network: export it again")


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
