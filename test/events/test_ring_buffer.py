import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radflow_ros.events.batch import Events
from radflow_ros.events.buffer import RingBuffer


@given(st.lists(st.lists(st.integers(0, 3), max_size=30), max_size=8), st.integers(-5, 200), st.integers(-5, 200))
def test_it_behaves_like_the_tail_of_a_list(batches, start, end):
    buffer, rows, now = RingBuffer(20), [], 0
    for steps in batches:
        new = [(now := now + step, len(rows) + i, i, i % 2) for i, step in enumerate(steps)]
        buffer.append(Events.of(*np.array(new, np.int64).reshape(-1, 4).T))
        rows += new
    rows = rows[-20:]
    wanted = [row for row in rows if start <= row[0] <= end]

    def window(limit):
        got = buffer.window(start, end, limit)
        return list(zip(got.t, got.x, got.y, got.p, strict=True))

    assert (len(buffer), buffer.count(start, end), window(20)) == (len(rows), len(wanted), wanted)
    thinned = window(4)
    assert len(thinned) == min(4, len(wanted))
    assert thinned == [row for row in wanted if row in thinned]
    if rows:
        assert (buffer.oldest_ns, buffer.newest_ns) == (rows[0][0], rows[-1][0])
        before = [row[0] for row in rows if row[0] <= end]
        assert buffer.time_before(end, 3) == (before[-3] if len(before) >= 3 else rows[0][0])


@pytest.mark.parametrize("limit", [12_000, 60_000, 80_000])
def test_thinning_is_repeatable_and_does_not_alias_with_the_readout(limit):
    rows = np.arange(120_000)
    buffer = RingBuffer(150_000)
    buffer.append(Events.of(rows, rows % 30, rows // 30 % 20, rows % 2))
    kept = buffer.window(0, 120_000, limit)
    assert np.array_equal(kept.t, buffer.window(0, 120_000, limit).t)
    for values, bins in [(kept.x, 30), (kept.y, 20), (kept.p, 2), (kept.t // 12_000, 10)]:
        assert np.bincount(values, minlength=bins) == pytest.approx(limit / bins, abs=4 * np.sqrt(limit / bins))


def test_a_cleared_buffer_has_no_times():
    buffer = RingBuffer(4)
    buffer.append(Events.of([1], [0], [0], [1]))
    buffer.clear()
    assert len(buffer.window(0, 9, 9)) == 0
    with pytest.raises(IndexError):
        _ = buffer.newest_ns
