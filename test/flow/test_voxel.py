import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radflow_ros import Events
from radflow_ros.flow.grid import Grid
from radflow_ros.flow.voxel import Voxeliser


def equation_7(events, size, grid, start, end):
    """V = Σ p · k(ρ - ρᵢ) · k(θ - θᵢ) · k(t - tᵢ), with k(a) = max(0, 1 - |a|), in cells."""
    r_max = math.hypot(*size) / 2
    r0 = grid.r0 * r_max
    voxel = np.zeros(grid.shape)
    for t, x, y, p in zip(*(column.tolist() for column in (events.t, events.x, events.y, events.p)), strict=True):
        dx, dy = x - (size[0] - 1) / 2, y - (size[1] - 1) / 2
        rho = math.log(1 + math.hypot(dx, dy) / r0) / math.log(1 + r_max / r0) * grid.rings
        theta = (math.atan2(dy, dx) + math.pi) / (2 * math.pi) * grid.sectors
        to_ring = np.arange(grid.rings) + 0.5 - min(max(rho, 0.5), grid.rings - 0.5)
        to_sector = (np.arange(grid.sectors) + 0.5 - theta + grid.sectors / 2) % grid.sectors - grid.sectors / 2
        to_bin = np.arange(grid.bins) - (grid.bins - 1) * (t - start) / (end - start)
        weights = [np.maximum(0, 1 - np.abs(distance)) for distance in (to_bin, to_ring, to_sector)]
        voxel += (1 if p else -1) * np.einsum("b,k,l->bkl", *weights)
    return voxel


def random_events(seed, count, size, start, end):
    rng = np.random.default_rng(seed)
    t = np.concatenate([[start], np.sort(rng.integers(start, end, count - 2)), [end]])
    x, y = rng.integers(0, size[0], count), rng.integers(0, size[1], count)
    x[:3], y[:3] = [0, size[0] - 1, size[0] // 2], [0, size[1] - 1, size[1] // 2]
    return Events.of(t, x, y, rng.integers(0, 2, count))


@pytest.mark.parametrize(("size", "grid"), [((346, 260), Grid()), ((1279, 721), Grid()), ((256, 256), Grid(8, 12, 5))])
def test_voxel_is_equation_7_at_epoch_times(size, grid):
    start = 1_744_227_144_732_712_001
    events = random_events(0, 300, size, start, start + 7_000_003)
    voxel = Voxeliser(grid, size)(events, start, start + 7_000_003)
    np.testing.assert_allclose(voxel, equation_7(events, size, grid, start, start + 7_000_003), atol=2e-4)


@given(st.integers(0, 2**32), st.tuples(st.integers(1, 64), st.integers(1, 64)), st.integers(1, 10**9))
def test_no_event_is_lost_at_any_size(seed, size, span):
    events = random_events(seed, 50, size, -5, span - 5)
    voxel = Voxeliser(Grid(), size)(events, -5, span - 5)
    assert voxel.sum() == pytest.approx((2 * events.p - 1).sum(), abs=1e-3)
