import pytest
from hypothesis import given
from hypothesis import strategies as st

from radflow_ros.odometry.gyro import GyroHistory

MS = 10**6
EPOCH_NS = 1_700_000_000 * 10**9


def history(times_ms):
    """A rate about x that grows by 10 rad/s a second, and a steady one about z."""
    gyro = GyroHistory()
    for time in times_ms:
        gyro.add(EPOCH_NS + time * MS, (time / 100, 0.0, -2.0))
    return gyro


@given(st.integers(0, 100 * MS), st.integers(1, 100 * MS), st.sampled_from([1, 5, 20]))
def test_the_angle_is_the_rates_integral(start_ns, span_ns, period_ms):
    start, end = start_ns / 1e9, (start_ns + span_ns) / 1e9
    angle = history(range(0, 201, period_ms)).angle(EPOCH_NS + start_ns, EPOCH_NS + start_ns + span_ns)
    assert angle == pytest.approx((5 * (end**2 - start**2), 0, -2 * (end - start)), abs=1e-9)


@pytest.mark.parametrize(
    "times_ms",
    [[], range(70), range(80, 200), [*range(60), *range(90, 200)], [*range(200), 0]],
    ids=["none", "late", "too new", "gap", "loop"],
)
def test_there_is_no_angle_without_samples_throughout(times_ms):
    assert history(times_ms).angle(EPOCH_NS + 50 * MS, EPOCH_NS + 100 * MS) is None
