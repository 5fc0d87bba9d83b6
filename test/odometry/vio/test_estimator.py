"""The odometry on made-up tracks: how exact it is, and that no fault leaves a wrong pose with a small covariance."""

import numpy as np
import pytest

pytest.importorskip("gtsam", reason="the odometry extra is not installed")

import gtsam
from flights import MOUNT, S, fly, frames, outside, path_of, samples, steady
from hypothesis import given, settings
from hypothesis import strategies as st

from radflow_ros.odometry.calibration import ImuCalibration
from radflow_ros.odometry.vio.frame import Frame
from radflow_ros.simulation.inertial.imu import T_CAM_IMU, imu_pose

HAND = path_of("hand-held")
IMU, TRACKS = samples(HAND, 7), frames(HAND, 7)


def until(items, seconds):
    return outside(items, seconds, np.inf)


def is_honest(flight, path):
    return flight.errors(path)[1].max() < 3


@pytest.mark.parametrize(
    ("kind", "depths", "drifting", "metres"),
    [
        ("hand-held", (2, 6), 0, 0.02),
        ("fast", (2, 6), 0, 0.04),
        ("hand-held", (2, 6), 0.3, 0.03),
        ("drive", (8, 40), 0, 1),
    ],
)
def test_it_starts_in_motion_within_two_seconds_and_follows_the_truth(kind, depths, drifting, metres):
    path = path_of(kind)
    flight = fly(samples(path, 6), frames(path, 6, depths, drifting))
    assert flight.seconds[0] < 2
    assert flight.errors(path)[0].max() < metres
    assert is_honest(flight, path)
    assert not flight.warnings


def test_the_twist_is_in_the_imus_frame_and_within_its_covariance():
    flight = fly(until(IMU, 4), TRACKS)
    for estimate, time in zip(flight.estimates, flight.seconds, strict=True):
        before, after = (gtsam.Pose3(imu_pose(HAND, time + step)) for step in (-1e-3, 1e-3))
        angular, linear = np.split(before.logmap(after) / 2e-3, 2)
        error = np.concatenate([estimate.linear - linear, estimate.angular - angular])
        deviations = np.sqrt(np.diag(estimate.twist_covariance))
        assert (np.abs(error) < 4 * deviations).all()
        assert deviations.max() < 0.1


def test_smoothed_poses_come_once_for_each_sample_and_are_level():
    imu = samples(HAND, 9)
    flight = fly(imu, frames(HAND, 9), offline=True)
    assert flight.smoothed  # The window is shorter than the flight.
    flight.odometry.finish()
    times = [t_ns for t_ns, _, _ in flight.smoothed]
    assert times == [sample.t_ns for sample in imu if times[0] <= sample.t_ns <= times[-1]]
    assert times[0] < 0.5 * S and times[-1] > 8.7 * S
    for t_ns, _, (x, y, z, w) in flight.smoothed[::50]:
        up = gtsam.Rot3.Quaternion(w, x, y, z).matrix()[2]
        assert np.linalg.norm(up - imu_pose(HAND, t_ns / S)[2, :3]) < 0.01


def test_the_time_shift_is_kalibrs():
    early = [frame._replace(t_ns=frame.t_ns - S // 10) for frame in TRACKS]  # t_imu = t_cam + 0.1
    flight = fly(until(IMU, 3), early, ImuCalibration(T_CAM_IMU, 0.1))
    assert flight.errors(HAND)[0].max() < 0.02


def test_a_shaking_imu_is_trusted_less():
    flight = fly(samples(HAND, 4, noise=(3e-3, 0.05)), TRACKS)
    assert flight.errors(HAND)[0].max() < 0.1
    assert is_honest(flight, HAND)


def test_it_starts_at_rest_with_no_tracks_and_holds_still_while_something_passes():
    still = steady()
    passing = [frame.only((frame.points > 0).all(axis=1)) for frame in frames(still, 6, drifting=1)]
    flight = fly(samples(still, 6), outside(passing, 0, 3))
    assert flight.seconds[0] < 2
    assert flight.errors(still)[0].max() < 0.01
    assert not flight.warnings


def test_a_stop_without_events_is_no_restart():
    path = path_of("stops")
    moving = [frame for frame in frames(path, 7) if np.any(path(frame.t_ns / S)[1] - path(frame.t_ns / S - 0.1)[1])]
    flight = fly(samples(path, 7), moving)
    assert flight.errors(path)[0].max() < 0.04
    assert not flight.warnings


def test_creeping_away_from_rest_is_seen_in_the_tracks():
    def path(time):
        return np.zeros(3), np.array([0.005 * max(time - 2, 0) ** 3, 0, 0])

    assert is_honest(fly(samples(path, 6), frames(path, 6)), path)


@pytest.mark.parametrize(
    ("imu", "tracks", "cause"),
    [
        (outside(IMU, 3, 3.5), TRACKS, "the IMU has a gap of 0.5"),
        (IMU, outside(TRACKS, 2.2, 5), "too few tracks"),
        (
            IMU,
            [
                each if each.t_ns < 2.2 * S or each.t_ns > 5 * S else TRACKS[29]._replace(t_ns=each.t_ns)
                for each in TRACKS
            ],
            "too few tracks",
        ),
    ],
    ids=["IMU gap", "no tracks", "frozen tracks"],
)
def test_a_fault_ends_in_one_restart_from_the_last_pose_with_a_wide_covariance(imu, tracks, cause):
    flight = fly(imu, tracks)
    (warning,) = flight.warnings
    assert cause in warning
    assert is_honest(flight, HAND)
    assert flight.seconds[-1] > 6.9
    assert flight.errors(HAND)[0][-1] < 0.8  # It is lost for up to 0.8 s, at under 1 m/s.
    assert flight.estimates[-1].pose_covariance[0, 0] > 0.3**2


def test_a_second_without_tracks_is_bridged():
    flight = fly(until(IMU, 5), outside(TRACKS, 3, 4))
    assert flight.errors(HAND)[0].max() < 0.06
    assert not flight.warnings


def test_a_looping_bag_gives_the_same_poses_again():
    imu = until(IMU, 2.5)
    flight = fly(imu, until(TRACKS, 2.5))
    first = len(flight.estimates)
    fly(imu, until(TRACKS, 2.5), flight=flight)
    assert len(flight.warnings) == 1 and "time went back" in flight.warnings[0]
    assert len(flight.estimates) == 2 * first
    np.testing.assert_allclose(flight.estimates[-1].position, flight.estimates[first - 1].position, atol=1e-6)


def test_broken_and_repeated_samples_are_left_out():
    imu = [each for sample in until(IMU, 2.5) for each in (sample, sample._replace(gyro=np.full(3, np.nan)), sample)]
    flight = fly(imu, TRACKS)
    assert flight.errors(HAND)[0].max() < 0.02
    assert not flight.warnings


def test_a_steady_velocity_gives_no_pose_even_when_it_goes_dark():
    path = steady(velocity=(0.5, 0, 0))
    flight = fly(samples(path, 6), frames(path, 2.5))
    assert not flight.estimates
    assert "no scale" in flight.odometry.obstacle


@pytest.mark.parametrize(
    ("imu", "tracks", "mount", "cause"),
    [
        (IMU, TRACKS, ImuCalibration(np.eye(4), 0.0), "check T_cam_imu"),
        ([sample._replace(accel=sample.accel / 9.81) for sample in IMU], TRACKS, MOUNT, "rad/s and m/s"),
        ([sample._replace(gyro=np.degrees(sample.gyro)) for sample in IMU], TRACKS, MOUNT, "rad/s and m/s"),
        (IMU, [frame._replace(t_ns=frame.t_ns - 100 * S) for frame in TRACKS], MOUNT, "behind the IMU"),
        (IMU, [], MOUNT, "too few tracks"),
    ],
    ids=["wrong mount", "in g", "in degrees", "another clock", "no tracks"],
)
def test_a_wrong_set_up_gives_no_pose_and_says_why(imu, tracks, mount, cause):
    flight = fly(until(imu, 3.6), tracks, mount)
    assert not flight.estimates
    assert cause in flight.odometry.obstacle


def test_it_starts_in_time_when_a_short_rest_ends():
    later = path_of("from-rest")

    def path(time):
        return later(time + 1.7)  # The rest ends at 0.8 s, and the first tracks come at 1.3 s.

    flight = fly(samples(path, 3), outside(frames(path, 3), 0, 1.3))
    assert flight.seconds[0] < 2
    assert flight.errors(path)[0].max() < 0.03


def test_it_starts_although_half_of_the_tracks_crowd_on_a_moving_object():
    on_object = frames(HAND, 3, depths=(1.8, 1.8), drifting=1, spread=0.2, seed=1)
    tracks = [
        Frame.of(room.t_ns, np.append(room.ids, near.ids + 10**6), np.vstack([room.points, near.points]))
        for room, near in zip(TRACKS, on_object, strict=False)
    ]
    flight = fly(until(IMU, 3), tracks)
    assert flight.seconds[0] < 2
    assert flight.errors(HAND)[0].max() < 0.03


@given(st.integers(0, 2**32), st.floats(-1, 38))
@settings(max_examples=6)
def test_nonsense_gives_no_pose_and_no_exception(seed, exponent):
    rng = np.random.default_rng(seed)
    tracks = [
        Frame(frame.t_ns, rng.integers(0, 40, 60), rng.normal(0, 10**exponent, (60, 2))) for frame in until(TRACKS, 2)
    ]
    imu = [sample._replace(gyro=sample.gyro + rng.normal(0, 10**exponent, 3)) for sample in until(IMU, 2)]
    assert not fly(imu, tracks).estimates


def test_a_drive_starts_although_its_scale_is_still_unsure():
    path = path_of("drive", seed=110)
    flight = fly(samples(path, 2.5), frames(path, 2.5, depths=(8, 40)))
    assert flight.seconds[0] < 2
    assert is_honest(flight, path)
