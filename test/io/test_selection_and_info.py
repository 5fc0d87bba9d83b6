import numpy as np
import pytest
from wire_formats import SIZE, random_events, rows

from radflow_ros.cli.main import main
from radflow_ros.errors import RadflowError
from radflow_ros.events.batch import Events
from radflow_ros.io.limits import MAX_BATCH_EVENTS
from radflow_ros.io.recording import Recording
from radflow_ros.io.selection import Selection

S = 10**9
FIRST = 5000 * S
EVENTS = random_events(2000, first_ns=FIRST, step_us=1000)  # about a second


class Batches(Recording):
    def __init__(self, events, batch_size, **selection):
        super().__init__("batches", "test")
        self.size, self.selection = SIZE, Selection(**selection)
        self.events, self.batch_size, self.events_read = events, batch_size, 0

    def _read(self, companions):
        for start in range(0, len(self.events), self.batch_size):
            self.events_read = start + self.batch_size
            yield self.events[start : self.events_read]


def between(events, start, end):
    return [row for row in rows(events) if FIRST + start * S <= row[0] < FIRST + end * S]


@pytest.mark.parametrize("batch_size", [1, 7, 100])
@pytest.mark.parametrize("stray_at", [0, 1, 300, 600])
@pytest.mark.parametrize("stray_ns", [0, FIRST - 3 * S, 10 * FIRST])
def test_a_stray_moves_neither_end_and_the_rest_is_not_read(batch_size, stray_at, stray_ns):
    events = Events.joined([EVENTS[:stray_at], Events.of([stray_ns], [0], [0], [0]), EVENTS[stray_at:]])
    recording = Batches(events, batch_size, start=0.25, duration=0.25)
    assert rows(Events.joined(list(recording))) == between(EVENTS, 0.25, 0.5)
    assert recording.events_read <= 1300


@pytest.mark.parametrize("count", [3, 2000])
def test_start_or_duration_alone(count):
    events = EVENTS[:count]
    assert rows(Events.joined(list(Batches(events, 2, start=1e-9)))) == between(events, 1e-6, 9)
    assert rows(Events.joined(list(Batches(events, 2, duration=0.5)))) == between(events, 0, 0.5)


def shifted(events, ns):
    return Events(events.t + ns, events.x, events.y, events.p)


@pytest.mark.parametrize("batch_size", [1, 7, 100, 5000])
@pytest.mark.parametrize("offset_ns", [900 * S, -900 * S])
def test_a_stale_opening_does_not_count(batch_size, offset_ns):
    events = Events.joined([shifted(random_events(300, first_ns=FIRST), offset_ns), EVENTS])
    assert rows(Events.joined(list(Batches(events, batch_size, duration=0.05)))) == between(EVENTS, 0, 0.05)
    assert rows(Events.joined(list(Batches(events, batch_size, start=0.05)))) == between(EVENTS, 0.05, 9)


@pytest.mark.parametrize("batch_size", [1, 100, 5000])
def test_the_seconds_count_on_after_a_jump_back(batch_size):
    events = Events.joined([shifted(EVENTS[:1001], 900 * S), EVENTS[1000:]])
    found = Events.joined(list(Batches(events, batch_size, start=0.75, duration=0.1)))
    assert rows(found) == between(EVENTS, 0.75, 0.85)


def test_progress_rises_to_the_end_of_the_duration():
    recording = Batches(EVENTS, 100, duration=0.5)
    progress = [recording.progress for _ in recording]
    assert progress == sorted(progress)
    assert progress[0] < 0.2
    assert progress[-1] > 0.9


@pytest.mark.parametrize(
    "selection", [{"start": -1}, {"start": np.nan}, {"duration": 0}, {"start": 5}, {"start": 1e99}]
)
def test_a_selection_of_nothing_is_an_error(selection):
    with pytest.raises(RadflowError, match=f"--{next(iter(selection))}"):
        list(Batches(EVENTS, 100, **selection))


def test_batches_are_bounded():
    events = random_events(2 * MAX_BATCH_EVENTS + 1)
    assert [len(batch) for batch in Batches(events, len(events))] == [MAX_BATCH_EVENTS, MAX_BATCH_EVENTS, 1]


def info(capsys, *arguments):
    main(["info", *map(str, arguments)])
    return {line[:13].strip(): line[13:] for line in capsys.readouterr().out.splitlines()}


def test_info_finds_hot_pixels_and_time_faults_without_a_size(tmp_path, capsys):
    index = np.arange(30_000)
    x, y = index % 100, index // 100 % 50
    x[::50], y[::50] = 7, 9
    t = 100 + index % 20_000 * 1e-5 + 60 * (index % 20_000 >= 10_000)  # a gap, and then a loop
    t[5001] = 9000
    np.savetxt(tmp_path / "a.txt", np.column_stack([t, x, y, index % 2]), fmt="%.9f %d %d %d")
    lines = info(capsys, tmp_path / "a.txt")
    assert "at least 100x50" in lines["size"]
    assert lines["events"] == "30000, 15000 of them ON"
    assert lines["duration"].startswith("60.299980 s, from 100.000000000 s")
    assert lines["rate"].endswith("peak 0.1 over 10 ms")
    assert lines["hot pixels"] == "1, with 2.0% of the events: (7, 9)"
    assert lines["time faults"] == "out of order: 2, stray time: 1, jumps back: 1, gaps: 1 (longest 60.000 s)"


@pytest.mark.parametrize(("per_stamp", "expected"), [(100, "coarse times, in steps of 10 ms"), (1, "none")])
def test_info_names_coarse_times(tmp_path, capsys, per_stamp, expected):
    index = np.arange(3000)
    np.savetxt(tmp_path / "a.txt", np.c_[index // per_stamp * 10_000, index % 96, index % 71, index % 2], fmt="%d")
    assert info(capsys, tmp_path / "a.txt", "--time-unit", "us")["time faults"] == expected


def test_info_on_a_real_bag(data, capsys):
    lines = info(capsys, data / "bags" / "test_events_2")
    assert lines["topics"].startswith("/event_camera/events")
    assert (lines["size"], lines["events"]) == ("346x260", "571266, 211043 of them ON")
    assert lines["duration"].startswith("0.999996 s")
    assert lines["rate"].startswith("0.571 Mev/s")
    assert lines["time faults"] == "none"


@pytest.mark.parametrize("arguments", [["missing.bag"], ["a.txt", "--size", "big"], ["a.txt", "--size", "9999x9"]])
def test_info_fails_in_one_line(capsys, arguments):
    with pytest.raises(SystemExit) as caught:
        info(capsys, *arguments)
    assert caught.value.code
    assert len(capsys.readouterr().err.splitlines()) == 1
