"""`radflow flow -o flow.mcap`, read back by rosbags' own MCAP reader and by rclpy."""

import subprocess
import sys

import cv2
import h5py
import numpy as np
import pytest
from bag_writing import write_mvsec_bag
from rosbags.highlevel import AnyReader

from radflow_ros import Events
from radflow_ros.cli.main import main
from radflow_ros.simulation.clips import steady

SIZE, SHIFT = (160, 120), (90, -40)


@pytest.fixture(scope="module")
def events():
    return steady(SIZE, 0.35, shift=SHIFT).events()


def flow(recording, output, *options):
    main(["flow", str(recording), "-o", str(output), "--rate", "20", *map(str, options)])
    return output


def text_file(folder, events):
    np.savetxt(folder / "events.txt", np.column_stack([events.t / 1e9, events.x, events.y, events.p]), "%.6f %d %d %d")
    return folder / "events.txt"


def topics(path):
    """By the definitions in the file, as Foxglove reads it."""
    found = {}
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            found.setdefault(connection.topic.removeprefix("/radflow/"), []).append(
                reader.deserialize(data, connection.msgtype)
            )
    return found


def stamps(messages):
    return [message.header.stamp.sec * 10**9 + message.header.stamp.nanosec for message in messages]


@pytest.fixture(scope="module")
def written(tmp_path_factory, events):
    folder = tmp_path_factory.mktemp("bag")
    (calibration := folder / "calib.txt").write_text("300 300 80 60")
    left_half = events[events.x < 80]
    source = write_mvsec_bag(folder / "source.bag", left_half, SIZE)
    return [flow(source, folder / name, "--calibration", calibration) for name in ("flow.mcap", "flow.h5")]


def test_the_bag_holds_what_the_hdf5_file_does(written):
    found = topics(written[0])
    images = ["flow", "sigma", "camera_info", "preview", "preview/compressed"]
    assert set(found) == {*images, "twist", "tracks"}
    with h5py.File(written[1]) as file:
        assert all(stamps(found[name]) == file["t_ns"][()].tolist() for name in images)
        for name in ("flow", "sigma"):
            assert b"".join(image.data.tobytes() for image in found[name]) == file[name][()].tobytes()
        assert np.nanmedian(file["flow"][-1], axis=(0, 1)) == pytest.approx(SHIFT, abs=8)
        turn = found["twist"][-1].twist.twist.angular
        assert [turn.x, turn.y, turn.z] == file["omega"][-1].tolist()
        pixels = np.concatenate([[frame.channels[2].values, frame.channels[3].values] for frame in found["tracks"]], 1)
        assert pytest.approx(file["tracks"][:, 2:], abs=1e-4) == pixels.T
    assert found["camera_info"][0].k[:3].tolist() == [300, 0, 80]
    assert {messages[0].header.frame_id for messages in found.values()} == {"davis_left"}
    picture = cv2.imdecode(found["preview/compressed"][-1].data, cv2.IMREAD_COLOR)
    assert picture[: SIZE[1], 120:].mean() > 40  # The bag's grey frames show where there are no events.


def test_ros_reads_every_message(written):
    serialization = pytest.importorskip("rclpy.serialization")
    from radflow_ros.ros.messages import message_class

    with AnyReader([written[0]]) as reader:
        for connection, log_ns, data in reader.messages():
            message = serialization.deserialize_message(bytes(data), message_class(connection.msgtype))
            assert stamps([message]) == [log_ns]


def test_a_bags_own_camera_info_serves_as_it_does_live(tmp_path, events):
    found = topics(flow(write_mvsec_bag(tmp_path / "source.bag", events, SIZE), tmp_path / "flow.mcap"))
    assert (found["camera_info"][0].k[0], found["camera_info"][0].distortion_model) == (226, "equidistant")
    assert found["twist"][-1].twist.twist.angular.y == pytest.approx(-SHIFT[0] / 226, abs=0.08)
    assert found["tracks"][-1].points


def test_a_jump_back_keeps_the_order_and_needs_no_ros(tmp_path, events):
    source = text_file(tmp_path, Events.joined([events, events]))
    program = "import sys; sys.modules['rclpy'] = None; from radflow_ros.cli.main import main; main()"
    options = ["--size", "160x120", "--rate", "20", "-o", tmp_path / "flow.mcap"]
    subprocess.run([sys.executable, "-c", program, "flow", source, *options], check=True)
    found = topics(tmp_path / "flow.mcap")
    first, second = np.split(np.array(stamps(found["flow"])), 2)
    assert first.tolist() == second.tolist() == sorted(first)
    assert found["flow"][0].header.frame_id == "event_camera_optical_frame"
    assert not found["camera_info"][0].k.any()
    assert not {"twist", "tracks"} & set(found)


def test_a_time_that_ros_cannot_stamp_is_refused(tmp_path, events, capsys):
    source = text_file(tmp_path, Events.of(events.t - 10**9, events.x, events.y, events.p))
    with pytest.raises(SystemExit):
        flow(source, tmp_path / "flow.mcap", "--size", "160x120", "--time-unit", "s")
    assert "a ROS stamp cannot hold" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [source]
