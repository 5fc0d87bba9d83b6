import numpy as np
from numba import njit

from radflow_ros.kernels import vectors


def test_pairs_come_in_the_order_of_their_indices():
    @njit
    def gathered(values, indices, out):
        first, second = vectors.pairs(values, 5, indices, 3)
        vectors.store(out, 0, first)
        vectors.store(out, vectors.LANES, second)
        return out

    values, indices = np.arange(100, dtype=np.float32), np.random.default_rng(0).permutation(90).astype(np.uint32)
    found = gathered(values, indices, np.empty((2, vectors.LANES), np.float32))
    np.testing.assert_array_equal(found, indices[3 : 3 + vectors.LANES] + np.array([[5], [6]]))
