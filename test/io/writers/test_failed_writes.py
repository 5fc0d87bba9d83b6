"""A full disk or a closed terminal leaves the earlier file whole, and nothing else."""

import resource
import signal
import subprocess
import sys
import time

import pytest

WRITE = """
import sys
from pathlib import Path
import numpy as np
from radflow_ros.cli.main import _guarded
from radflow_ros.events.batch import Events
from radflow_ros.io.writers.flow_file import writing_flow
from radflow_ros.io.writers.recording_file import write_recording

noise, path, count = np.random.default_rng(0), Path(sys.argv[2]), int(sys.argv[3])

def flow():
    with writing_flow(path, (96, 72)) as file:
        for index in range(count):
            file.append(flow=noise.random((72, 96, 2)), sigma=noise.random((72, 96)), t_ns=index, window_ns=1)

def recording():
    times = (1000 * np.arange(index * 9000, (index + 1) * 9000) for index in range(count))
    write_recording(path, (96, 72), (Events.of(t, *noise.integers(0, 72, (3, len(t)))) for t in times))

_guarded("radflow", globals()[sys.argv[1]])
"""


def start(job, path, count, prepare):
    path.write_bytes(b"earlier")
    command = [sys.executable, "-B", "-c", WRITE, job, path, str(count)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=prepare)


def assert_only_the_earlier_file_is_left(path):
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"earlier"


@pytest.mark.parametrize(
    ("job", "count", "room"), [("flow", 10**6, 500_000), ("flow", 1, 100), ("recording", 3, 20_000)]
)
def test_a_full_disk_is_one_line(tmp_path, job, count, room):
    """A limit on the size of files makes writes fail as a full disk does."""
    writer = start(job, tmp_path / "a.h5", count, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    (line,) = writer.communicate()[1].splitlines()
    assert writer.returncode == 1
    assert f"cannot write {tmp_path / 'a.h5'}" in line
    assert_only_the_earlier_file_is_left(tmp_path / "a.h5")


def test_a_hang_up_leaves_no_partial_file(tmp_path):
    writer = start("flow", tmp_path / "a.h5", 10**4, lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    while writer.poll() is None and not grown(tmp_path):
        time.sleep(0.02)
    writer.send_signal(signal.SIGHUP)
    assert writer.communicate()[1] == "radflow: interrupted\n"
    assert_only_the_earlier_file_is_left(tmp_path / "a.h5")


def grown(folder):
    try:
        return any(file.stat().st_size > 100_000 for file in folder.iterdir())
    except FileNotFoundError:  # `replacing` first tries the name, and removes it again.
        return False
