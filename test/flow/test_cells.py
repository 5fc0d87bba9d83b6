"""The small kernels, against NumPy and OpenCV."""

import cv2
import numpy as np
import pytest

from radflow_ros.flow.cells import moved_along, weighted_quantile


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("share", [0.3, 0.5, 0.9])
def test_a_weighted_quantile_is_that_of_the_repeated_values(seed, share):
    rng = np.random.default_rng(seed)
    values, weight = rng.exponential(0.05, (32, 40)).astype(np.float32), rng.poisson(0.5, (32, 40)).astype(np.int32)
    expected = np.quantile(values.repeat(weight.ravel()), share, method="inverted_cdf")
    assert weighted_quantile(values, weight, share) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_field_moves_as_opencv_remaps_it(seed):
    rng = np.random.default_rng(seed)
    field, cells = rng.random((2, 32, 64), np.float32), rng.integers(-80, 80, (2, 32, 64)).astype(np.float32) / 8
    y, x = np.indices((32, 64), np.float32) - cells[::-1]
    expected = [cv2.remap(part, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for part in field]
    np.testing.assert_allclose(moved_along(field, cells / np.float32([[[64]], [[32]]])), expected, atol=1e-5)
