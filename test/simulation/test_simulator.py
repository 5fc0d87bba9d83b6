import cv2
import h5py
import numpy as np
import pytest

from radflow_ros import Events, open_events
from radflow_ros.cli.main import main
from radflow_ros.simulation.clips import drive, steady
from radflow_ros.simulation.random_scenes import WINDOW, SceneMix, random_clip
from radflow_ros.simulation.sensor import Sensor, SensorModel

CLIPS = {f"random {i}": random_clip(0, i, SceneMix(objects=1, still=0, clear=1)) for i in range(6)}
CLIPS["drive"] = drive((346, 260), 1)


@pytest.mark.parametrize("name", CLIPS)
def test_the_true_flow_carries_one_frame_onto_the_next(name):
    scene = CLIPS[name].scene
    flow = scene.flow(WINDOW)
    step = 1.5 / np.percentile(np.linalg.norm(flow, axis=-1), 98)
    now, before = scene.render(WINDOW), scene.render(WINDOW - step)

    def mismatch(gain):
        origins = (scene.pixels() - gain * step * flow).astype(np.float32)
        return np.abs(cv2.remap(before, origins, None, cv2.INTER_CUBIC) - now)[4:-4, 4:-4].mean()

    assert mismatch(1) < 0.5 * mismatch(0)  # What is left is interpolation and occlusion.
    assert mismatch(1) < min(mismatch(0.8), mismatch(1.2))


@pytest.mark.parametrize(("change", "polarity"), [(1.0, 1), (-1.0, 0)])
def test_an_ideal_pixel_fires_at_each_threshold(change, polarity):
    model = SensorModel(threshold=0.1, spread=0, noise_rate=0)
    sensor = Sensor(model, np.random.default_rng(0), np.zeros((1, 1), np.float32), 0)
    events = sensor.expose(np.full((1, 1), change, np.float32), 1)
    assert len(events) in (9, 10)
    assert (events.p == polarity).all()
    np.testing.assert_allclose(np.diff(events.t), 1e8, atol=2000)


def test_a_pixel_rests_after_each_event():
    model = SensorModel(threshold=0.1, spread=0, noise_rate=0, refractory=0.15)
    sensor = Sensor(model, np.random.default_rng(0), np.zeros((1, 1), np.float32), 0)
    events = Events.joined([sensor.expose(np.full((1, 1), t, np.float32), t) for t in np.arange(1, 201) / 100])
    np.testing.assert_allclose(np.diff(events.t), 0.25e9, atol=0.011e9)


@pytest.mark.parametrize("number", range(8))
def test_clips_repeat_and_stay_in_order_and_on_the_sensor(number):
    clip = random_clip(0, number, SceneMix())
    events, again = clip.events(), random_clip(0, number, SceneMix()).events()
    np.testing.assert_array_equal([events.t, events.x, events.y, events.p], [again.t, again.x, again.y, again.p])
    assert (np.diff(events.t) >= 0).all()
    assert 0 <= events.t[0] < events.t[-1] <= WINDOW * 1e9
    assert events.x.max() < clip.size[0]
    assert events.y.max() < clip.size[1]


def test_simulate_writes_what_we_read_and_dsec_tools_index(tmp_path):
    path = tmp_path / "plane.h5"
    main(["simulate", "-o", str(path), "--size", "64x48", "--seconds", "0.05", "--shift", "100", "-50"])
    expected = steady((64, 48), 0.05, (100, -50)).events()
    with open_events(path) as recording:
        assert recording.size == (64, 48)
        read = Events.joined(list(recording))
    np.testing.assert_array_equal([read.t, read.x, read.p], [expected.t, expected.x, expected.p])
    with h5py.File(path) as file:
        index = file["ms_to_idx"][()]
        np.testing.assert_array_equal(index, np.searchsorted(file["events/t"], 1000 * np.arange(len(index))))
        assert len(index) >= 50
