import numpy as np
import pytest
from exact_flow import BARREL, FISHEYE, ExactResult, cluttered, level, shelves, slanted
from hypothesis import given
from hypothesis import strategies as st

from radflow_ros.errors import RadflowError
from radflow_ros.evaluation.protocols.motion import SIZE, angular_errors, run
from radflow_ros.odometry.calibration import load_calibration
from radflow_ros.odometry.twist.estimator import TwistEstimator
from radflow_ros.simulation.rigid import rotation_with_object

ESTIMATORS = {camera: TwistEstimator(camera) for camera in (BARREL, FISHEYE)}
vectors = st.tuples(*[st.floats(-1, 1)] * 3)


def deviations(twist):
    return np.sqrt(np.diag(twist.covariance))


@given(st.sampled_from([BARREL, FISHEYE]), vectors)
def test_rotation_through_a_lens(camera, omega):
    twist = ESTIMATORS[camera].estimate(ExactResult(camera, omega))
    assert twist.angular == pytest.approx(omega, abs=0.003)
    assert twist.linear is None
    assert np.linalg.eigvalsh(twist.covariance).min() > 0


@given(vectors, vectors, st.sampled_from([level, cluttered]))
def test_the_truth_is_within_three_sigma_whatever_the_translation(omega, velocity, depth):
    twist = ESTIMATORS[FISHEYE].estimate(ExactResult(FISHEYE, omega, velocity, depth))
    assert np.all(np.abs(twist.angular - omega) < 3 * deviations(twist)[3:])


@pytest.mark.parametrize("velocity", [(1, 0, 0), (0, 0, 2), (-0.5, 0.7, -0.6)])
def test_translation_is_not_taken_for_rotation(velocity):
    twist = ESTIMATORS[FISHEYE].estimate(ExactResult(FISHEYE, (0.1, -0.2, 0.15), velocity, cluttered))
    assert twist.angular == pytest.approx((0.1, -0.2, 0.15), abs=0.02)


@pytest.mark.parametrize(
    ("velocity", "depth"),
    [((1, -0.5, 0), level), ((0.1, 0.2, 0.8), level), ((1, -0.5, 0), slanted), ((-0.3, 0.9, 0.2), slanted)],
)
def test_a_range_gives_linear_velocity(velocity, depth):
    result = ExactResult(FISHEYE, (0.05, 0.1, -0.2), velocity, depth)
    twist = ESTIMATORS[FISHEYE].estimate(result, distance=2.0)
    assert twist.linear == pytest.approx(velocity, abs=0.1)
    assert np.all(np.abs(twist.linear - velocity) < 3 * deviations(twist)[:3])
    assert np.linalg.eigvalsh(twist.covariance).min() > 0
    assert ESTIMATORS[FISHEYE].estimate(result, distance=float("inf")).linear is None


@given(vectors, vectors, st.sampled_from([slanted, shelves]))
def test_the_linear_covariance_covers_a_planes_twin_and_a_scene_that_is_no_plane(omega, velocity, depth):
    """Heading for a slanted plane gives just the flow of another motion before another plane."""
    twist = ESTIMATORS[FISHEYE].estimate(ExactResult(FISHEYE, omega, velocity, depth), distance=2.0)
    assert np.all(np.abs(twist.linear - velocity) < 3 * deviations(twist)[:3])
    assert np.linalg.eigvalsh(twist.covariance).min() > 0


def test_the_range_sets_the_scale_where_it_hits_something_in_front():
    twist = ESTIMATORS[FISHEYE].estimate(ExactResult(FISHEYE, (0, 0.1, 0), (0.6, -0.4, 0.1), shelves), distance=2.0)
    assert twist.linear == pytest.approx((0.6, -0.4, 0.1), abs=0.1)


def test_a_silent_camera_is_at_rest_only_if_it_saw_texture_before():
    estimator = TwistEstimator(FISHEYE)
    assert estimator.idle() is None
    estimator.estimate(ExactResult(FISHEYE, (0, 0.2, 0), count=20_000))
    twist = estimator.idle(distance=2.0)
    assert not twist.angular.any()
    assert not twist.linear.any()
    assert deviations(twist).max() < 0.03
    estimator.estimate(ExactResult(FISHEYE, (0, 0.2, 0), region=0.4))
    assert deviations(estimator.idle())[3:].min() >= 1


@pytest.mark.parametrize("region", [1, 0.5])
def test_a_jolt_ends_a_rest(region):
    estimator = TwistEstimator(FISHEYE)
    estimator.estimate(ExactResult(FISHEYE, (0, 0.2, 0), region=region))
    estimator.idle()
    jolt = ExactResult(FISHEYE, (0, 8, 0), t_ns=2 * 10**9, region=region)
    assert estimator.estimate(jolt).angular == pytest.approx((0, 8, 0), abs=0.05)


def test_another_sensors_flow_is_refused():
    with pytest.raises(RadflowError, match="346x260"):
        ESTIMATORS[BARREL].estimate(ExactResult(FISHEYE))


def test_flow_in_one_corner_may_be_an_object_before_a_camera_at_rest():
    whole, corner = (ESTIMATORS[FISHEYE].estimate(ExactResult(FISHEYE, (0, 1, 0), region=r)) for r in (1, 0.4))
    assert deviations(whole)[4] < 0.1
    assert deviations(corner)[4] > 1 / 3


def test_too_little_flow_gives_no_twist():
    for count in (0, 5):
        assert ESTIMATORS[FISHEYE].estimate(ExactResult(FISHEYE, (0, 1, 0), count=count)) is None


def test_simulated_rotation_behind_a_moving_object():
    shot = rotation_with_object(SIZE, 0.5, np.array([0.4, 0.6, -0.3]), seed=7)
    truth, error, _ = angular_errors(shot, run(shot.camera, shot.clip.batches()))
    assert len(truth) >= 14
    assert np.linalg.norm(error, axis=1).mean() < 0.02 * np.linalg.norm(truth[0])


@pytest.mark.parametrize("name", ["ecd_boxes_rotation", "ecd_shapes_rotation"])
def test_real_rotations(data, real_clip, name):
    """The truth is the mean over the clip. Within `shapes`, the rate about x changes by 0.2 rad/s."""
    truth, events = real_clip(name)
    twists = run(load_calibration(data / name / "calib.txt", (240, 180)), [events]).twists.values()
    mean = np.mean([twist.angular for twist in twists], axis=0)
    assert np.linalg.norm(mean - truth["omega"]) < 0.06 * np.linalg.norm(truth["omega"])
    *_, last = twists
    assert np.all(np.abs(last.angular - truth["omega"]) < 3 * deviations(last)[3:])


def test_real_translation_is_not_taken_for_rotation(data, real_clip):
    _, events = real_clip("more/ecd_slider_depth_frames")
    twists = run(load_calibration(data / "ecd_slider_depth" / "calib.txt", (240, 180)), [events]).twists.values()
    assert len(twists) >= 10
    assert all(np.all(np.abs(twist.angular) < 3 * deviations(twist)[3:]) for twist in twists)
    assert np.median([np.linalg.norm(twist.angular) for twist in twists]) < 0.2  # The flow alone suggests 0.4.


def test_real_flight_lies_within_three_sigma(data, real_clip):
    truth, events = real_clip("mvsec_indoor_flying1")
    *_, last = run(load_calibration(data / "calibration" / "mvsec_left.yaml", SIZE), [events]).twists.values()
    assert np.all(np.abs(last.angular - truth["omega"]) < 3 * deviations(last)[3:])
    assert deviations(last)[3:].max() < 0.5 * np.linalg.norm(truth["omega"])
