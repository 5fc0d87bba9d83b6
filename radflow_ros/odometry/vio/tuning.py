"""The odometry's constants."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Seconds, metres and radians. Lengths in the image are normalised: 0.0044 is a pixel of MVSEC's camera."""

    # The window
    keyframe_seconds: float = 0.12  # At least: every second frame at 15 Hz. Closer frames repeat each other's errors.
    keyframes: int = 36  # A longer window is more exact, and its cost grows faster than its length.
    patience: float = 0.5  # How long the node waits for tracks before it makes a keyframe without them.
    offline_keyframes: int = 60
    offline_patience: float = 3.0  # A bag's events may be recorded in long packets, well behind its IMU.

    # The tracks' errors, as measured against simulated truth
    track_noise: float = 0.0013  # the fresh part, at each keyframe
    track_correlation: float = 0.7  # the share of its error that a track keeps until the next keyframe
    slow_step: float = 0.02  # A track that travels less between keyframes has few events, and errs more.
    fast_step: float = 0.05  # One that travels more changes its look, and errs more too.
    least_travel: float = 0.001  # One that travels less than this has only been held in place.
    frame_turn: float = 0.0007  # The error that all tracks of a frame share, as a turn
    frame_shift: float = 0.0005  # and as a shift of the camera.
    cells: int = 4  # across the image. Neighbouring tracks err alike, and may all lie on one moving object,
    tracks_per_cell: float = 2.0  # so those in one cell together weigh at most as much as this many.
    best_share: float = 0.15  # The noise is judged by the tracks that fit best, since half may be on an object.
    best_misfit: float = 0.67  # Above this mean square, in variances, they show that the noise is larger.
    outlier: float = 2.0  # standard deviations at which a point, or a whole track, has half its weight
    largest_misfit: float = 3.0  # standard deviations, RMS, at which a track no longer counts as an inlier

    # Landmarks
    first_depth: float = 3.0  # a guess of the median, before the start
    largest_depth: float = 100.0  # The median is held below this, so that distant tracks still bound a translation.
    depth_slack: float = 10.0  # The prior on depth is this much wider for the poses than for triangulation.

    # The IMU: a consumer MEMS part. Where its readings are noisier, as on a drone, their own noise counts.
    gyro_noise: float = 3e-4  # per √Hz
    accel_noise: float = 4e-3
    gyro_walk: float = 1e-4  # of the bias, per √s
    accel_walk: float = 2e-3
    gyro_bias: float = 0.03  # standard deviation, before the start
    accel_bias: float = 0.2

    # Starting
    start_seconds: float = 1.65  # Waiting for more data gives a better first scale.
    tracked_seconds: float = 1.0  # of that time must have tracks, unless some of it is at rest
    start_iterations: int = 25  # from a guess with no translation. Each later keyframe takes one.
    start_inliers: float = 0.5  # the share of all points' weight that must then fit
    first_tilt: float = 0.5  # standard deviations of that guess
    first_speed: float = 10.0
    least_excitation: float = 0.05  # m/s² by which the acceleration must vary. Noise alone gives 0.02.
    least_parallax: float = 0.01  # With less, the camera only turned, and needs no scale yet.

    # Rest
    rest_seconds: float = 0.3  # of steady readings
    rest_gyro: float = 0.003  # Readings are steady within this, plus their noise.
    rest_accel: float = 0.02
    rest_flow: float = 0.01  # a second. Slower tracks are still.
    wide_view: float = 0.6  # Moving tracks over a larger area are not one object: a third of MVSEC's image.
    rest_turn: float = 0.002  # a second. Motion slower than these two may pass for rest.
    rest_speed: float = 0.01

    # Restarting
    imu_gap: float = 0.05  # Interpolating fast motion over more costs milliradians.
    blind_seconds: float = 2.0  # of dead reckoning, in which the error grows to centimetres
    least_tracks: int = 15  # in the newest keyframe
    least_inliers: float = 0.4  # the share of their weight that must fit
    largest_bias: float = 5.0  # standard deviations
    unseen_speed: float = 1.0  # What the camera may have done while it was lost, on top of its last speed.
    unseen_turn: float = 1.0


TUNING = Tuning()
