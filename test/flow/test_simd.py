import numpy as np
import pytest
from numba import njit

from radflow_ros import simd, simd_math


def applied(function, *columns):
    @njit
    def run(first, second, out):
        for i in range(0, len(out), simd.LANES):
            simd.store(out, i, function(simd.load(first, i), simd.load(second, i)))
        return out

    first, second = (np.asarray(column, np.float32) for column in (columns[0], columns[-1]))
    return run(first, second, np.empty_like(first))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (simd_math.exp, np.exp),
        (simd_math.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
        (simd_math.softsign, lambda x: x / (1 + np.abs(x))),
        (njit(lambda x: simd_math.log(simd.sqrt(2 + x * x))), lambda x: np.log(2 + x * x) / 2),
    ],
)
def test_vectors_compute_as_numpy_does(function, expected):
    x = np.linspace(-10, 10, 400, dtype=np.float32)
    np.testing.assert_allclose(applied(njit(lambda value, _: function(value)), x), expected(x), rtol=2e-5)


def test_the_logarithm_holds_for_any_size():
    x = np.concatenate([np.geomspace(1e-30, 1e30, 4000), np.linspace(0.5, 2, 4000)]).astype(np.float32)
    found = applied(njit(lambda value, _: simd_math.log(value)), x)
    np.testing.assert_allclose(found, np.log(x.astype(float)), rtol=2e-7, atol=4e-7)


def test_the_angle_holds_in_all_quadrants_on_the_axes_and_at_the_origin():
    y, x = np.indices((40, 40)).reshape(2, -1) / 20 - 1
    np.testing.assert_allclose(applied(simd_math.atan2, y, x), np.arctan2(y, x), atol=3e-6)


def test_pairs_come_in_the_order_of_their_indices():
    @njit
    def gathered(values, indices, out):
        first, second = simd.pairs(values, 5, indices, 3)
        simd.store(out, 0, first)
        simd.store(out, simd.LANES, second)
        return out

    values, indices = np.arange(100, dtype=np.float32), np.random.default_rng(0).permutation(90).astype(np.uint32)
    found = gathered(values, indices, np.empty((2, simd.LANES), np.float32))
    np.testing.assert_array_equal(found, indices[3 : 3 + simd.LANES] + np.array([[5], [6]]))
