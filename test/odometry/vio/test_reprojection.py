"""Our factor for all tracks, against GTSAM's own smart projection factors."""

import dataclasses

import numpy as np
import pytest

pytest.importorskip("gtsam", reason="the odometry extra is not installed")

import gtsam

from radflow_ros.odometry.vio import reprojection


@pytest.mark.parametrize("seed", range(3))
def test_with_white_noise_it_equals_the_smart_factors(monkeypatch, seed):
    noise = 1e-3
    white = {"track_noise": noise, "track_correlation": 0, "slow_step": 1e-9, "fast_step": 1e9}
    plain = {"outlier": 1e9, "depth_slack": 1e6}
    monkeypatch.setattr(reprojection, "TUNING", dataclasses.replace(reprojection.TUNING, **white, **plain))
    rng = np.random.default_rng(seed)
    poses = [gtsam.Pose3.Expmap(rng.normal(0, [0.1] * 3 + [0.4] * 3)) for _ in range(5)]
    landmarks = rng.uniform([-1, -1, 3], [1, 1, 6], (12, 3))
    rays = np.array([[pose.transformTo(landmark) for landmark in landmarks] for pose in poses]).transpose(0, 2, 1)
    points = rays[:, :2] / rays[:, 2:] + rng.normal(0, noise / 10, (5, 2, 12))
    seen = rng.permuted(np.tile([[True], [True], [True], [True], [False]], 12), axis=0)

    graph, values = gtsam.NonlinearFactorGraph(), gtsam.Values()
    for key, pose in enumerate(poses):
        values.insert(key, pose)
    # 4.3a1 has this class under another name.
    smart = getattr(gtsam, "SmartProjectionPoseFactorCal3_S2", None) or gtsam.SmartProjectionPose3Factor
    parameters = gtsam.SmartProjectionParams()
    parameters.setRankTolerance(1e-9)
    for track in range(12):
        factor = smart(gtsam.noiseModel.Isotropic.Sigma(2, noise), gtsam.Cal3_S2(), parameters)
        for key in np.flatnonzero(seen[:, track]):
            factor.add(points[key, :, track], int(key))
        graph.add(factor)
    hessian, descent = graph.linearize(values).hessian()

    ours = reprojection.Reprojection(points, 1.0 * seen).linearise(np.array([pose.matrix() for pose in poses]), 0.3)
    np.testing.assert_allclose(ours.hessian, hessian, atol=0.005 * hessian.max())
    np.testing.assert_allclose(ours.gradient, -descent, atol=0.02 * np.abs(descent).max())
    assert ours.inliers.all()
