import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest

from radflow_ros.cli.main import main
from radflow_ros.simulation.clips import steady

SIZE, SHIFT = (160, 120), (90, -40)


@pytest.fixture(scope="module")
def events():
    return steady(SIZE, 0.35, shift=SHIFT).events()


def write_text(name, events):
    np.savetxt(name, np.column_stack([events.t / 1e9, events.x, events.y, events.p]), fmt="%.6f %d %d %d")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, events):
    monkeypatch.chdir(tmp_path)
    write_text("events.txt", events)
    Path("calib.txt").write_text("300 300 80 60 0 0 0 0 0")


def flow(*options, recording="events.txt"):
    main(["flow", recording, "--size", "160x120", *options])


def read(name):
    with h5py.File(name) as file:
        return {key: dataset[()] for key, dataset in file.items()}


def test_the_file_holds_the_true_flow_and_is_the_same_each_time(events):
    flow("-o", "a.h5", "--video", "a.mp4", "--rate", "20")
    found = read("a.h5")
    assert sorted(found) == ["flow", "sigma", "t_ns", "window_ns"]
    assert (found["flow"].shape, found["sigma"].shape) == ((7, 120, 160, 2), (7, 120, 160))
    assert found["t_ns"][-1] == events.t[-1]
    assert np.nanmedian(found["flow"][-1], axis=(0, 1)) == pytest.approx(SHIFT, abs=8)
    assert cv2.VideoCapture("a.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 7
    with h5py.File("a.h5") as file:
        assert (file.attrs["format_version"], file["flow"].attrs["units"]) == (1, "px/s")
        assert file["flow"].compression == "gzip"
    flow("-o", "b.h5", "--rate", "20")
    assert Path("a.h5").read_bytes() == Path("b.h5").read_bytes()


def test_one_event_gives_one_estimate_without_flow(events):
    write_text("one.txt", events[-1:])
    flow("-o", "a.h5", "--calibration", "calib.txt", "--time-unit", "s", "--columns", "t,x,y,p", recording="one.txt")
    found = read("a.h5")
    assert (len(found["t_ns"]), found["omega"].shape, found["tracks"].shape) == (1, (1, 3), (0, 4))
    assert np.isnan(found["flow"]).all()
    assert np.isnan(found["omega"]).all()


def test_a_calibration_adds_angular_velocity_and_tracks():
    flow("-o", "a.h5", "--video", "a.mp4", "--calibration", "calib.txt", "--dense")
    found = read("a.h5")
    assert np.isfinite(found["flow"]).all()
    assert len(found["omega"]) == len(found["omega_covariance"]) == len(found["t_ns"])
    assert found["omega"][-1, :2] == pytest.approx((-40 / 300, -90 / 300), abs=0.03)
    tracks = found["tracks"]
    longest = tracks[tracks[:, 1] == np.bincount(tracks[:, 1].astype(int)).argmax()][[0, -1]]
    seconds = np.diff(found["t_ns"][longest[:, 0].astype(int)]) / 1e9
    assert (longest[1, 2:] - longest[0, 2:]) / seconds == pytest.approx(SHIFT, abs=6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "nothing to write"),
        (["-o", "./events.txt"], "would overwrite"),
        (["-o", "link.h5"], "would overwrite"),
        (["-o", "calib.txt", "--calibration", "calib.txt"], "would overwrite"),
        (["-o", "a.mkv", "--video", "a.mkv"], "would overwrite"),
        (["-o", "a.mp4"], "--video"),
        (["-o", "nowhere/a.h5"], "cannot write"),
        (["-o", "."], "folder"),
        (["-o", "old.h5", "--video", "nowhere/a.mp4"], "cannot write"),
        (["-o", "old.h5", "--video", "a.gif"], ".mp4"),
        (["-o", "old.h5", "--rate", "0"], "rate must be between"),
        (["-o", "old.h5", "--rate", "fast"], "--rate"),
        (["-o", "old.h5", "--model", "calib.txt"], "calib.txt"),
        (["-o", "old.h5", "--calibration", "missing.yaml"], "missing.yaml"),
        (["-o", "old.h5", "--video", "a.mp4", "--start", "9"], "--start"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(capsys, options, cause):
    Path("old.h5").write_text("earlier")
    Path("link.h5").symlink_to("events.txt")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(SystemExit) as end:
        flow(*options)
    (line,) = capsys.readouterr().err.splitlines()
    assert end.value.code
    assert cause in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_earlier_file(stop):
    Path("old.h5").write_text("earlier")
    command = [sys.executable, "-m", "radflow_ros.cli.main", "flow", "events.txt", "--size", "160x120"]
    process = subprocess.Popen(
        [*command, "-o", "old.h5", "--rate", "1000"],
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell ignores it.
    )
    with process:
        while process.poll() is None and sum(path.stat().st_size for path in Path().glob(".old*")) < 100_000:
            time.sleep(0.02)
        process.send_signal(stop)
        assert process.stderr.read().splitlines()[-1] == "radflow: interrupted"
    assert process.returncode == 130
    assert sorted(map(str, Path().iterdir())) == ["calib.txt", "events.txt", "old.h5"]
    assert Path("old.h5").read_text() == "earlier"
