import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from radflow_ros.flow.cpu.convolution import Filters, convolution, from_planes, inside


def drawn(rng, outputs, inputs, side):
    return Filters(*(rng.normal(size=shape).astype(np.float32) for shape in ((outputs, inputs, side, side), outputs)))


def by_definition(filters, pixels, stride=1):
    margin = filters.weights.shape[-1] // 2
    padded = np.pad(pixels.astype(float), ((margin, margin), (margin, margin), (0, 0)))
    patches = sliding_window_view(padded, filters.weights.shape[2:], axis=(0, 1))[::stride, ::stride]
    return np.einsum("rcijk,oijk->rco", patches, filters.weights) + filters.bias


@pytest.mark.parametrize("shape", [(32, 40), (16, 20), (8, 10)])
@pytest.mark.parametrize(("inputs", "outputs"), [(8, 8), (32, 48), (40, 13)])
@pytest.mark.parametrize(("side", "stride", "relu"), [(3, 1, True), (3, 1, False), (3, 2, True), (1, 1, False)])
def test_two_layers_give_what_the_definition_does(shape, inputs, outputs, side, stride, relu):
    rng = np.random.default_rng(0)
    planes, first, second = (
        np.empty((7, *shape), np.float32),
        drawn(rng, inputs, 7, 1),
        drawn(rng, outputs, inputs, side),
    )
    enter, image = from_planes(first, planes)
    step, result = convolution(second, image, stride, relu)
    for _ in range(2):  # Nothing is left of the run before.
        planes[:] = rng.normal(size=planes.shape)
        enter()
        step()
    expected = by_definition(second, by_definition(first, planes.transpose(1, 2, 0)).clip(0), stride)
    expected = expected.clip(0) if relu else expected
    np.testing.assert_allclose(inside(result)[..., :outputs], expected, atol=2e-5 * np.abs(expected).max())
    assert np.count_nonzero(result) == np.count_nonzero(inside(result)[..., :outputs])


def test_a_layer_that_reads_more_channels_than_there_are_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        from_planes(drawn(np.random.default_rng(0), 8, 9, 1), np.zeros((8, 4, 5), np.float32))
