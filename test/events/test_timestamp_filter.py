from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from radflow_ros.events.batch import Events
from radflow_ros.events.timestamp_filter import TimestampFilter

SIZE = (346, 260)
US, MS, S = 10**3, 10**6, 10**9
EPOCH = 1_700_000_000 * S


def events_at(t):
    """The pixel tells each event's place in the input."""
    rows = np.arange(len(t))
    return Events.of(np.array(t, np.int64), rows % SIZE[0], rows // SIZE[0], rows % 2)


def stream(count=2000, spacing=10 * US, start=EPOCH):
    return start + np.random.default_rng(1).exponential(spacing, count).cumsum().astype(np.int64)


def run(t, cuts=()):
    """The times between restarts, and the drops."""
    timestamps, events, runs = TimestampFilter(SIZE), events_at(t), [[]]
    edges = [0, *sorted(cuts), len(t)]
    batches = [timestamps.admit(events[a:b]) for a, b in pairwise(edges)]
    for segment in (segment for batch in [*batches, timestamps.flush()] for segment in batch):
        if segment.restart:
            runs.append([])
        runs[-1] += segment.events.t.tolist()
    return runs, timestamps.drops


@pytest.mark.parametrize("spacing", [20, US, 100 * US, MS])
def test_clean_events_pass_at_once(spacing):
    timestamps, events = TimestampFilter(SIZE), events_at(stream(spacing=spacing))
    timestamps.admit(events[:50])
    for start in range(50, 2000, 3):
        (segment,) = timestamps.admit(events[start : start + 3])
        assert not segment.restart
        assert np.array_equal(segment.events.x, events.x[start : start + 3])
    assert timestamps.flush() == []
    assert not timestamps.drops


steps = st.lists(st.sampled_from([0, 1, US, 70 * US, 3 * MS, 100 * MS, S]), max_size=120)
cuts = st.lists(st.integers(0, 120), max_size=30)


@given(steps, cuts)
def test_sorted_input_gives_the_same_however_it_is_cut(steps, cuts):
    t = EPOCH + np.cumsum(steps, dtype=np.int64)
    assert run(t, cuts) == run(t)


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 30 * MS) | st.integers(0, 99), max_size=120), cuts)
def test_any_times_come_out_in_order_or_are_counted(t, cuts):
    runs, drops = run(t, cuts)
    assert all(times == sorted(times) for times in runs)
    assert sum(map(len, runs)) + drops.total() == len(t)


@pytest.mark.parametrize("offset", [20 * MS, 300 * MS, 3600 * S, -20 * MS, -300 * MS, -EPOCH])
@pytest.mark.parametrize("count", [1, 3, 8])
@pytest.mark.parametrize("place", [0, 1, 700, 1998, 2000])
def test_strays_change_nothing_else(offset, count, place):
    clean = stream()
    t = np.insert(clean, place, clean[min(place, 1999)] + offset + np.arange(count))
    for cuts in ([], [place + count], [place, place + count], range(max(place - 2, 0), place + 20)):
        assert run(t, cuts) == ([clean.tolist()], {"stray_time": count})


@pytest.mark.parametrize("offset", [500 * US, 3 * MS])
def test_a_slightly_early_event_ending_a_batch_waits_for_its_turn(offset):
    t = stream()
    t[999] += offset
    assert run(t, [1000, 1010, 1020]) == ([sorted(t)], {})


def test_unsorted_events_are_ordered():
    t = stream()
    for a, b in [(100, 101), (300, 420), (900, 1000), (1990, 1999)]:
        t[[a, b]] = t[[b, a]]
    assert run(t) == ([sorted(t)], {})


def test_slightly_late_events_are_kept_and_later_ones_counted():
    t = stream()
    t[1000], t[1001] = t[999] - 200 * US, t[999] - 3 * MS
    assert run(t, [1000]) == ([[*t[:1000], t[999], *t[1002:]]], {"late": 1})


@pytest.mark.parametrize("duration", [200 * US, 13 * MS, 5 * S])
def test_a_loop_restarts_and_loses_nothing(duration):
    clip = stream(spacing=duration / 2000)
    assert run(np.tile(clip, 3), range(0, 6000, 333)) == ([clip.tolist()] * 3, {})


@pytest.mark.parametrize("start", [0, EPOCH + S, EPOCH + 86_400 * S])
def test_a_clock_reset_or_a_gap_restarts_with_the_next_packet(start):
    timestamps = TimestampFilter(SIZE)
    timestamps.admit(events_at(stream()))
    (segment,) = timestamps.admit(events_at(stream(20, start=start)))
    assert segment.restart
    assert len(segment.events) == 20


def test_a_short_pause_does_not_restart():
    t = np.concatenate([stream(), stream(start=EPOCH + 400 * MS)])
    assert run(t, [2001]) == ([t.tolist()], {})


def test_gaps_restart_between_very_sparse_events():
    sparse = EPOCH + S * np.arange(1, 31)
    assert run(sparse, range(30)) == ([[t] for t in sparse], {})
    after = stream(start=EPOCH + 40 * S)
    runs, drops = run(np.concatenate([stream(), sparse, after]))
    assert runs == [stream().tolist(), *([t] for t in sparse), after.tolist()]
    assert not drops


@pytest.mark.parametrize("t", [[], [5], [5] * 100, [5, 2 * MS]])
def test_tiny_recordings_come_out_whole(t):
    assert run(t) == ([t], {})


def test_coordinates_outside_the_sensor_are_dropped():
    timestamps = TimestampFilter(SIZE)
    timestamps.admit(Events.of(range(6), [0, -1, 346, 5, 65536 + 5, 345], [0, 5, 5, 260, 5, 259], [1] * 6))
    (segment,) = timestamps.flush()
    assert segment.events.t.tolist() == [0, 5]
    assert timestamps.drops == {"outside_sensor": 4}
