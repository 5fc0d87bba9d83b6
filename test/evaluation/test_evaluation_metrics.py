import math
from collections import defaultdict

import numpy as np
import pytest
from benchmark_files import noise
from hypothesis import given
from hypothesis import strategies as st

from radflow_ros.datasets.displacement import displacement, pixel_grid
from radflow_ros.evaluation.dis import dis_flow
from radflow_ros.evaluation.evaluated_model import EvaluatedModel
from radflow_ros.evaluation.metrics.sharpness import fwl, rsat
from radflow_ros.evaluation.metrics.sigma_calibration import calibration
from radflow_ros.evaluation.replay import Replay
from radflow_ros.evaluation.reports.results import Trace
from radflow_ros.events.batch import Events
from radflow_ros.simulation.clips import steady

SIZE, MS = (128, 96), 1_000_000


@pytest.fixture(scope="module")
def evaluated():
    return EvaluatedModel()


@pytest.fixture(scope="module")
def moving():
    return steady(SIZE, 0.15, shift=(100, 50)).events()


@pytest.mark.parametrize("rate", [1.0, 1j, -0.7 + 0.7j])
def test_displacement_starts_from_the_pixels_at_the_intervals_start(rate):
    """As complex numbers, a zoom or turn takes z to z · exp(rate · t). Flow times duration would be 5% off."""
    z = (pixel_grid(SIZE) - (64, 48)) @ (1, 1j)
    moved = displacement(np.dstack([(rate * z).real, (rate * z).imag]).astype(np.float32), 100 * MS) @ (1, 1j)
    assert np.abs(moved - z * (np.exp(rate / 10) - 1))[8:-8, 8:-8].max() < 0.015


def test_nan_counts_as_zero_flow(evaluated):
    unknown, events = np.full((96, 128, 2), np.nan, np.float32), noise(SIZE, 0.1, 500)
    assert not displacement(unknown, MS).any()
    assert fwl(events, unknown) == rsat(events, unknown) == 1
    result, _ = Replay([], evaluated.estimator(SIZE, dense=False)).over(0, MS)
    assert np.isnan(result.flow).all() and not evaluated.flows(result)["radflow"].any()


@given(st.integers(0, 10**6))
def test_fwl_and_rsat_follow_their_definitions(seed):
    events = noise((7, 5), 0.1, 60, seed)
    flow = np.random.default_rng(seed).normal(0, 20, (5, 7, 2)).astype(np.float32)

    def scores(flow):
        counts, times = np.zeros((5, 7)), defaultdict(list)
        for t, x, y, p in zip(events.t, events.x, events.y, events.p, strict=True):
            column, row = np.rint((x, y) + flow[y, x].astype(float) * (events.t[-1] - t) / 1e9).astype(int)
            if 0 <= column < 7 and 0 <= row < 5:
                counts[row, column] += 1
                times[row, column, p].append((t - events.t[0]) / (events.t[-1] - events.t[0]))
        return np.array([counts.var(), sum(np.mean(one) ** 2 for one in times.values()) / np.count_nonzero(counts)])

    assert [fwl(events, flow), rsat(events, flow)] == pytest.approx(scores(flow) / scores(0 * flow))


def test_dis_finds_a_shift_and_takes_any_size(moving):
    assert np.median(dis_flow(moving, SIZE, 120 * MS, 80 * MS), (0, 1)) == pytest.approx((100, 50), abs=6)
    for size in [(1, 1), (300, 9), (9, 300)]:
        assert np.isfinite(dis_flow(noise(size, 0.1, 200), size, 100 * MS, 90 * MS)).sum() == 2 * size[0] * size[1]


def test_an_estimate_ends_at_the_interval_and_sees_nothing_later(evaluated, moving):
    end_ns = 100 * MS + 123
    past, future = moving[moving.t <= end_ns], moving[moving.t > end_ns]
    mirrored = Events.joined([past, Events.of(future.t, SIZE[0] - 1 - future.x, future.y, future.p)])
    in_pieces = [moving[i : i + 777] for i in range(0, len(moving), 777)]
    (one, recent), *others = (
        Replay(batches, evaluated.estimator(SIZE)).over(80 * MS, end_ns) for batches in ([past], [mirrored], in_pieces)
    )
    assert one.t_ns == end_ns and np.median(one.flow, (0, 1)) == pytest.approx((100, 50), abs=12)
    assert np.array_equal(recent.t, past.t[(past.t >= 80 * MS) & (past.t < end_ns)])
    assert all(np.array_equal(one.flow, other.flow) and len(events) == len(recent) for other, events in others)


def test_replay_skips_to_its_lead_in_and_outlasts_a_repeat(evaluated, moving, caplog):
    late = Events.of(moving.t + 9000 * MS, moving.x, moving.y, moving.p)
    replay = Replay([moving, late[late.t < 9080 * MS], late], evaluated.estimator(SIZE))
    result, recent = replay.over(9050 * MS, 9120 * MS)
    assert np.median(result.flow, (0, 1)) == pytest.approx((100, 50), abs=12) and "jumps back" in caplog.text
    assert len(recent) == pytest.approx(np.sum((late.t >= 9050 * MS) & (late.t < 9120 * MS)), abs=5)


def test_calibration_by_hand():
    sigma = np.array([9.0, 1, 1, 2, 2, 3, 3, 4, 4, 9])
    found = calibration(sigma, np.where(sigma > 5, 2 * sigma, sigma))
    assert [fifth["ratio"] for fifth in found["by_quantile"]] == [1, 1, 1, 1, 2]
    assert [fifth["pixels"] for fifth in found["by_range"]] == [4, 4, 0, 0, 2]
    assert found["error_cut"] == pytest.approx(1 - 2.5 / 5.6)
    assert math.isnan(calibration(sigma[:0], sigma[:0])["error_cut"])


@given(st.integers(1, 400), st.integers(1, 4))
def test_a_trace_keeps_few_pictures_evenly_spread(length, most):
    trace = Trace("", "", "", most)
    for step in range(1, length + 1):
        trace.add(step, {}, list)
    times = [time for time, _ in trace.moments]
    assert 1 <= len(times) <= most and len(set(np.diff([0, *times]))) == 1 and times[-1] > length / 2
