import math
import tracemalloc

import numpy as np
import pytest
from bag_writing import MVSEC_PERIOD_NS, write_mvsec_bag
from benchmark_files import UNIX, evaluate, noise, refusal, write_mvsec_data, write_mvsec_truth

from radflow_ros.datasets.mvsec.presets import PRESETS
from radflow_ros.datasets.mvsec.sequence import MvsecSequence
from radflow_ros.datasets.mvsec.truth import MvsecTruth
from radflow_ros.evaluation.protocols.mvsec import sample_errors
from radflow_ros.events.batch import Events
from radflow_ros.simulation.clips import steady

SIZE = (346, 260)
TRUTH_TIMES = np.array([0.004, 0.055, 0.104, 0.156, 0.204])
FRAMES = np.round(0.001 + np.arange(11) / 45, 6)  # The first and the last lie outside the ground truth.


def followed(flow, x, y, t0, t1):
    """One pixel's ground truth, as the protocol words it."""
    times = TRUTH_TIMES
    k = max(i for i, time in enumerate(times) if time <= t0)
    if t1 - t0 < times[k + 1] - times[k]:
        return flow[k, y, x] * (t1 - t0) / (times[k + 1] - times[k])
    place, zeroed = np.array([x, y], float), np.zeros(2, bool)
    while times[k] < t1:
        if not np.isfinite(place).all():
            return place
        column, row = round(place[0]), round(place[1])
        step = flow[k, row, column] if 0 <= column < SIZE[0] and 0 <= row < SIZE[1] else np.zeros(2)
        zeroed |= step == 0
        place += step * (min(t1, times[k + 1]) - max(t0, times[k])) / (times[k + 1] - times[k])
        k += 1
    return np.where(zeroed, 0, place - (x, y))


@pytest.fixture(scope="module")
def tricky(tmp_path_factory):
    """Flow that changes with place and time, with holes of every kind, and events exactly on the frames' times."""
    folder, (y, x) = tmp_path_factory.mktemp("mvsec"), np.mgrid[:260, :346]
    flow = np.array([np.dstack([2.03 * k + 1.01 + x / 61.7, y / 31.3 - 3.1 - k]) for k in range(5)])
    flow[:, 20:50, 60:120], flow[1, 100:130, 100:200] = 0, np.inf
    flow[2, 60:90, 200:280, 1], flow[3, 140:160, 50:90] = 0, np.nan
    edges = Events.of(np.rint(FRAMES * 1e6).astype(int) * 1000, 130 + 15 * np.arange(11), [180] * 11, [1] * 11)
    events = Events.joined([noise(SIZE, 0.24, 1200), edges])
    events = events[np.argsort(events.t)]
    write_mvsec_data(folder / "run_data.hdf5", events, FRAMES)
    write_mvsec_truth(folder / "run_gt.hdf5", TRUTH_TIMES, flow)
    write_mvsec_truth(folder / "run_gt_flow_dist.npz", TRUTH_TIMES, flow, np.savez_compressed)
    return folder, events, flow


@pytest.mark.parametrize("dt", [1, 4])
@pytest.mark.parametrize(
    ("preset", "name", "rows", "columns", "truth"),
    [
        ("ev-flownet", "indoor_flying1", range(2, 258), range(45, 301), "run_gt_flow_dist.npz"),
        ("ev-flownet", "outdoor_day1", range(2, 192), range(45, 301), "run_gt.hdf5"),
        ("spike-flownet", "outdoor_day1", range(2, 258), range(45, 301), "run_gt.hdf5"),
        ("multicm", "outdoor_day1", range(260), range(346), "run_gt_flow_dist.npz"),
    ],
)
def test_zero_flow_scores_what_is_worked_out_pixel_by_pixel(tricky, capsys, dt, preset, name, rows, columns, truth):
    folder, events, flow = tricky
    means, outliers = [], []
    for t0, t1 in zip(FRAMES[1:], FRAMES[1 + dt : -1], strict=False):
        inside = events[(events.t >= round(t0 * 1e9)) & (events.t < round(t1 * 1e9))]
        pixels = {
            (x, y) for x, y in zip(inside.x.tolist(), inside.y.tolist(), strict=True) if y in rows and x in columns
        }
        moved = [followed(flow, x, y, t0, t1) for x, y in pixels]
        valid = all if preset == "multicm" else any
        lengths = np.array([math.hypot(*one) for one in moved if np.isfinite(one).all() and valid(one)])
        means.append(lengths.mean())
        outliers.append(100 * np.mean(lengths > 3))
    options = "--dt", dt, "--preset", preset, "--sequence", name, "--whole"
    found = evaluate(capsys, "mvsec", folder / "run_data.hdf5", folder / truth, *options)
    assert found["samples"] == len(means) == 9 - dt
    assert found["zero_flow_aee"] == pytest.approx(np.mean(means), rel=2e-5)
    assert found["zero_flow_outliers"] == pytest.approx(np.mean(outliers))
    assert (found["protocol"]["preset"], found["protocol"]["dt"]) == (preset, dt)


def test_e_raft_scores_every_valid_pixel_above_the_hood(tricky, capsys):
    folder, _, flow = tricky
    lengths = np.linalg.norm(flow[:4, 2:193, 45:301], axis=-1)
    expected = np.mean([frame[np.isfinite(frame) & (frame > 0)].mean() for frame in lengths])
    options = "--preset", "e-raft-20hz", "--sequence", "outdoor_day2"
    found = evaluate(capsys, "mvsec", folder / "run_data.hdf5", folder / "run_gt.hdf5", *options)
    assert found["zero_flow_aee"] == pytest.approx(expected, rel=1e-5)


def test_both_outlier_rules():
    truth = np.array([[100, 0], [100, 0], [1, 0], [1, 0]], np.float32)
    assert sample_errors(truth + np.array([[0, 4], [0, 6], [3, 0], [3, 4]], np.float32), truth) == (4.5, 75, 50)


@pytest.mark.parametrize(
    ("preset", "name", "dt", "first", "last"),
    [  # Frame i is at 0.001 + i / 45 s, and ground truth k at k / 20 s.
        ("ev-flownet", "indoor_flying1", 1, 180, 11693),
        ("ev-flownet", "indoor_flying2", 4, 405, 11693),
        ("ev-flownet", "outdoor_day1", 1, 10008, 10817),
        ("spike-flownet", "indoor_flying3", 4, 21, 11679),
        ("multicm", "indoor_flying1", 1, 135, 3011),
        ("multicm", "indoor_flying3", 4, 225, 3843),
        ("multicm", "outdoor_day1", 1, 0, 11291),
        ("e-raft", "outdoor_day1", 1, 10167, 10953),
        ("ev-flownet", "my_lab", 1, 0, 11698),
        ("multicm", "indoor_flying10", 4, 0, 11695),
    ],
)
def test_the_files_names_choose_the_range(tmp_path, preset, name, dt, first, last):
    data = write_mvsec_data(tmp_path / f"{name}_data.hdf5", noise((2, 2), 1, 50), 0.001 + np.arange(11700) / 45)
    truth = write_mvsec_truth(tmp_path / f"{name}_gt.hdf5", np.arange(5300) / 20, np.ones((5300, 2, 2, 2)))
    with MvsecSequence(data, truth, dt, PRESETS[preset]) as sequence:
        frames = np.rint(((np.array(sequence.spans) - UNIX * 10**9) / 1e9 - 0.001) * 45)
    assert frames.tolist() == [[i, i + dt] for i in range(first, last + 1)]


def test_the_bag_and_the_hdf5_file_score_alike_and_well(tmp_path, capsys):
    events = steady(SIZE, 0.25, shift=(90, -40)).events()
    events = Events.of((events.t - events.t[0]) // 1000 * 1000, events.x, events.y, events.p)
    bag = write_mvsec_bag(tmp_path / "a.bag", Events.of(events.t + UNIX * 10**9, events.x, events.y, events.p))
    hdf5 = write_mvsec_data(tmp_path / "a.hdf5", events, np.arange(8) * MVSEC_PERIOD_NS / 1e9)
    truth = write_mvsec_truth(tmp_path / "a.npz", 0.05 + np.arange(5) / 20, np.full((5, 260, 346, 2), [4.5, -2]))
    one, other = (evaluate(capsys, "mvsec", data, truth, "--dt", 4, "--baseline", "dis") for data in (bag, hdf5))
    assert one["zero_flow_aee"] == pytest.approx(math.hypot(90, 40) * 4 * MVSEC_PERIOD_NS / 1e9, rel=0.002)
    assert max(one["aee"], one["dis_aee"]) < 0.15 * one["zero_flow_aee"]
    assert (one["samples"], one["protocol"]["range"]) == (2, "whole")
    assert other["samples"] == 2 and other["aee"] == pytest.approx(one["aee"], rel=0.05)


@pytest.mark.parametrize("name", ["long.npz", "long.hdf5"])
def test_ground_truth_is_never_held_whole(tmp_path, name):
    flow = np.broadcast_to(np.arange(1, 501.0)[:, None, None, None] / 1000, (500, 64, 64, 2))  # 33 MB
    path = write_mvsec_truth(tmp_path / name, np.arange(500) / 20, flow)
    tracemalloc.start()
    truth = MvsecTruth(path)
    moved = [truth.between(*truth.times_ns[[k, k + 2]])[9, 9, 0] for k in range(400, 490)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    truth.close()
    assert moved == pytest.approx([(2 * k + 3) / 1000 for k in range(400, 490)], rel=1e-4)
    assert peak < 5e6


def test_bad_input_is_refused_with_its_cause(tricky, tmp_path, capsys):
    folder, events, flow = tricky
    data, truth = folder / "run_data.hdf5", folder / "run_gt_flow_dist.npz"
    (tmp_path / "cut.npz").write_bytes(truth.read_bytes()[:9000])
    later = write_mvsec_truth(tmp_path / "later.npz", TRUTH_TIMES + 99, flow)
    blank = write_mvsec_truth(tmp_path / "blank.npz", TRUTH_TIMES, np.zeros_like(flow))
    backwards = write_mvsec_truth(tmp_path / "backwards.npz", TRUTH_TIMES[::-1], flow)
    first = write_mvsec_data(tmp_path / "indoor_flying1_data.hdf5", events, FRAMES)
    (tmp_path / "events.txt").write_text("".join(f"{1e-6 * i:.6f} 5 6 1\n" for i in range(99)))
    for words, cause in [
        ((truth, data), "ground truth"),
        ((data, tmp_path / "none.npz"), "no file"),
        ((data, tmp_path / "cut.npz"), "whole"),
        ((data, later), "covers no"),
        ((data, blank), "valid ground truth"),
        ((data, backwards), "rising order"),
        ((first, truth), "--whole"),
        ((first, tmp_path / "indoor_flying2_gt.hdf5"), "different sequences"),
        ((tmp_path / "events.txt", truth), "no grey frames"),
        ((data, truth, "--sequence", "outdoor-day1"), "outdoor_day1"),
        ((data, truth, "--preset", "e-raft-20hz", "--dt", 4), "--dt"),
    ]:
        assert cause in refusal(capsys, "mvsec", *words)
