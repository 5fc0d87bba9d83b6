"""What the tracks say about the cameras' poses, once their landmarks are eliminated.

This is a smart projection factor for all tracks at once, with the errors of event tracks: they persist from one
keyframe to the next, grow in slow motion, and have heavy tails. Arrays are indexed [keyframe, ..., track].
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.vio.frame import Mask
from radflow_ros.odometry.vio.tuning import TUNING

_NEAREST = 0.05  # A landmark's depth in any view is taken as at least this share of its depth in the first.


@dataclass(frozen=True)
class Linearised:
    """The cost ½ xᵀ·hessian·x + gradientᵀ·x. For each camera, x has a rotation and a translation in its own frame."""

    hessian: Array
    gradient: Array
    inverse_depth: float  # the landmarks' median, in 1/m
    inliers: Mask  # the tracks that fit


class Reprojection:
    def __init__(self, points: Array, weights: Array) -> None:
        """`points` (keyframes, 2, tracks) are normalised. Their `weights` (keyframes, tracks) are 0 where unseen."""
        seen = weights > 0
        self._points, self._seen, self._given_weights = points, seen, weights
        self._first, self._tracks = seen.argmax(axis=0), np.arange(seen.shape[1])
        continued = seen[1:] & seen[:-1]
        # Each error is this share of the one before, plus a fresh part whose inverse variance is `_precision`.
        self._carried: Array = np.where(continued, TUNING.track_correlation, 0.0)
        travel = np.square(np.diff(points, axis=0)).sum(axis=1)
        slow, fast = TUNING.slow_step**2, TUNING.fast_step**2
        variance = np.full(seen.shape, 1 / (1 - TUNING.track_correlation**2))
        variance[1:] = np.where(continued, 1 + slow / (travel + slow / 4) + travel / fast, variance[1:])
        self._precision = seen / (variance * TUNING.track_noise**2)

    def linearise(self, poses: Array, inverse_depth: float) -> Linearised:
        """`poses` (keyframes, 4, 4) are the cameras'. `inverse_depth` is assumed of landmarks with no parallax."""
        # A landmark is (x, y, inverse depth) in the camera that saw it first, so it may lie at infinity.
        relative = (np.linalg.inv(poses)[:, None] @ poses)[:, :, :3]
        views = relative.transpose(0, 3, 2, 1).take(self._first, axis=3)  # (keyframes, 4 columns, 3 rows, tracks)
        prior = 1 / inverse_depth**2  # The assumed inverse depth has a standard deviation of its own size.
        landmarks = self._refined(self._triangulated(views, inverse_depth, prior), views, inverse_depth, prior)
        image, scale, by_landmark = _projected(views, landmarks)
        errors = image - self._points
        weights, inliers = self._weights(errors)
        by_pose = _pose_jacobians(image, scale * landmarks[2])
        hessian, gradient = self._pose_equations(by_pose, errors, weights)
        # The Schur complement. Here the prior on depth is much weaker, or it would claim to know the scale.
        weak = prior / TUNING.depth_slack**2
        information, landmark_gradient, weighted = self._landmark_equations(by_landmark, errors, weights, weak)
        whitening = np.linalg.inv(np.linalg.cholesky(information))
        weighted = np.einsum("ijl,kjul->kiul", np.ascontiguousarray(whitening.transpose(1, 2, 0)), weighted)
        coupling = np.einsum("kpul,kiul->kpil", by_pose, weighted).reshape(len(gradient), -1)
        hessian -= coupling @ coupling.T
        gradient -= coupling @ np.einsum("lij,lj->il", whitening, landmark_gradient).ravel()
        return Linearised(hessian, gradient, float(np.median(landmarks[2])), inliers)

    def _triangulated(self, views: Array, inverse_depth: float, prior: float) -> Array:
        """(3, tracks): a linear first guess, along the ray of each track's first point."""
        x, y = self._points[self._first, :, self._tracks].T
        rays, shifts = views[:, 0] * x + views[:, 1] * y + views[:, 2], views[:, 3]
        miss, parallax = (each[:, :2] - self._points * each[:, 2:] for each in (rays, shifts))
        weighted = self._precision[:, None] * parallax
        information = prior + (weighted * parallax).sum(axis=(0, 1))
        best = (prior * inverse_depth - (weighted * miss).sum(axis=(0, 1))) / information
        return np.array([x, y, np.maximum(best, 0)])

    def _refined(self, landmarks: Array, views: Array, inverse_depth: float, prior: float) -> Array:
        """After one robust Gauss-Newton step. No landmark may lie beyond infinity."""
        image, _, by_landmark = _projected(views, landmarks)
        errors = image - self._points
        information, gradient, _ = self._landmark_equations(by_landmark, errors, self._weights(errors)[0], prior)
        gradient[:, 2] += prior * (landmarks[2] - inverse_depth)
        x, y, best = landmarks - np.linalg.solve(information, gradient[:, :, None])[:, :, 0].T
        return np.array([x, y, np.maximum(best, 0)])

    def _weights(self, errors: Array) -> tuple[Array, Mask]:
        """Each point's robust weight, and the inliers. A track may slip once, or stray because its landmark moves."""
        squares = self._precision * np.square(self._fresh(errors)).sum(axis=1)
        misfit = squares.sum(axis=0) / (2 * self._seen.sum(axis=0) - 3)  # about 1 for a track as the model expects
        # If even the best tracks fit badly, the sensor is noisier or the guess is poor. Then all are trusted less.
        excess = max(float(np.quantile(misfit, TUNING.best_share)) / TUNING.best_misfit, 1.0)
        slips = squares / (excess * TUNING.outlier**2)
        strays = misfit / (excess * TUNING.outlier**2)
        weights = self._given_weights * self._precision / (excess * (1 + slips) * (1 + strays**2))
        return weights, misfit < TUNING.largest_misfit**2

    def _fresh(self, values: Array) -> Array:
        """Errors, or their derivatives, less the part that was carried over from the keyframe before."""
        fresh = values.copy()
        fresh[1:] -= _along(self._carried, values) * values[:-1]
        return fresh

    def _weighted(self, values: Array, weights: Array) -> Array:
        """Multiplies by each track's inverse covariance, which is tridiagonal over the keyframes."""
        result = self._fresh(values)
        result *= _along(weights, values)
        result[:-1] -= _along(self._carried, values) * result[1:]
        return result

    def _landmark_equations(
        self, by_landmark: Array, errors: Array, weights: Array, prior: float
    ) -> tuple[Array, Array, Array]:
        """Each landmark's information (tracks, 3, 3) and gradient (tracks, 3), and its weighted Jacobians."""
        weighted = self._weighted(by_landmark, weights)
        information = np.einsum("kiul,kjul->ijl", by_landmark, weighted).T + np.diag([1e-6, 1e-6, prior])
        return information, np.einsum("kiul,kul->il", weighted, errors).T, weighted

    def _pose_equations(self, by_pose: Array, errors: Array, weights: Array) -> tuple[Array, Array]:
        """The Hessian and the gradient with the landmarks held fixed. Only neighbouring keyframes are coupled."""
        count = len(by_pose)
        between = -self._carried * weights[1:]
        own = weights.copy()
        own[:-1] -= self._carried * between
        rows = by_pose.reshape(count, 6, -1)
        hessian, k = np.zeros((count, 6, count, 6)), np.arange(count)
        hessian[k, :, k] = (by_pose * _along(own, by_pose)).reshape(rows.shape) @ rows.transpose(0, 2, 1)
        above = (by_pose[:-1] * _along(between, by_pose)).reshape(rows[1:].shape) @ rows[1:].transpose(0, 2, 1)
        hessian[k[:-1], :, k[1:]], hessian[k[1:], :, k[:-1]] = above, above.transpose(0, 2, 1)
        gradient = rows @ self._weighted(errors, weights).reshape(count, -1, 1)
        return hessian.reshape(6 * count, -1), gradient.ravel()


def _projected(views: Array, landmarks: Array) -> tuple[Array, Array, Array]:
    """The image points; each landmark's first depth over its depth there; and the points' derivatives by landmark."""
    by_parameter = views[:, [0, 1, 3]]
    rays = views[:, 2] + np.einsum("kirl,il->krl", by_parameter, landmarks)
    scale = 1 / np.maximum(rays[:, 2], _NEAREST)
    image = rays[:, :2] * scale[:, None]
    return image, scale, (by_parameter[:, :, :2] - image[:, None] * by_parameter[:, :, 2:]) * scale[:, None, None]


def _pose_jacobians(image: Array, inverse_depth: Array) -> Array:
    """(keyframes, 6, 2, tracks): the motion field of each of a camera's six degrees of freedom."""
    x, y = image[:, 0], image[:, 1]
    jacobians = np.zeros((len(image), 6, *image.shape[1:]))
    jacobians[:, 0, 0], jacobians[:, 0, 1] = x * y, 1 + y * y
    jacobians[:, 1, 0], jacobians[:, 1, 1] = -1 - x * x, -x * y
    jacobians[:, 2, 0], jacobians[:, 2, 1] = y, -x
    jacobians[:, 3, 0] = jacobians[:, 4, 1] = -inverse_depth
    jacobians[:, 5] = image * inverse_depth[:, None]
    return jacobians


def _along(per_point: Array, values: Array) -> Array:
    """Shapes (keyframes, tracks) to broadcast against `values`."""
    return per_point.reshape(len(per_point), *[1] * (values.ndim - 2), -1)
