"""The estimator's constants. docs/method.md gives the measured effect of each rule."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Lengths are in r_max. "Travel" is the displacement over one window.

    "Typical" means the mean over the events that clearly move. The "valid fraction" of a window is the fraction of its
    recent events that get flow.
    """

    # The window's length
    travel: tuple[float, float] = (0.055, 0.10)  # target for the median and limit for the 90th percentile, as trained
    longest_ns: int = 500_000_000  # Older motion says little about the present.
    large_r_max_px: float = 400  # Above this, longest_ns grows with the sensor, so that slow motion stays visible.
    shortest_ns: int = 200_000  # about a pixel's latency
    fine_ticks: int = 64  # Timestamps are dithered if a window has fewer ticks of their clock.
    min_ticks: int = 6  # A window has at least this many ticks. With fewer, dithering biases the speed.

    # Following and searching
    cold_events_per_pixel: float = 0.22  # A cold start's first window. A usual scene fires this many over the travel.
    cold_factors: tuple[float, ...] = (1, 1 / 5, 5, 1 / 25, 50)  # multiples of that count, for other scenes
    cold_iterations: int = 4  # the limit from zero motion. A window with a prior takes one.
    converged_step: float = 0.12  # Iterations stop when an update is this fraction of the motion.
    refit_ratio: float = 1.4  # A window that proves too long or too short by this factor is fitted again.
    good_fraction: float = 0.7  # A window with this valid fraction ends a search.
    lost_ratio: float = 0.8  # A shorter window is tried when the valid fraction falls this far from its peak.
    tie_ratio: float = 0.85  # Valid fractions closer than this ratio tie, and the earlier window is kept.
    rate_surge: float = 2.0  # A still camera tries one length per estimate, until its event rate grows this much.

    # The second window, for scenes with two speeds
    second_factors: tuple[float, ...] = (5, 1 / 6, 1 / 18)  # lengths to try, relative to the main window
    crowded_fraction: float = 0.08  # This many events, bunched and without clear motion, suggest something fast.
    unexplained_area: float = 0.7  # This many of the cells with events, without clear motion, suggest something slow.
    handover_travel: float = 0.025  # The shorter window serves whatever travels at least this far in it.
    second_min_fraction: float = 0.1  # The second window is kept only with this valid fraction.
    retry_ns: tuple[int, int] = (32_000_000, 1_000_000_000)  # first and longest wait. It doubles after a failed try.

    # Validity
    recent: float = 0.3  # The events in this last part of a window show where something still moves.
    min_events: int = 20  # There is no flow with fewer recent events.
    tail: float = 0.16  # the last part of a window, in which a stop is looked for
    stopped_rate: float = 0.4  # Motion has stopped if the tail's event rate is below this fraction of the window's.
    min_confidence: float = 0.5  # Above it, the network's flow is more likely right than wrong.
    min_end_speed: float = 0.65  # of the window's mean speed. Slower flow mostly reflects motion that is over.
    min_correlation: float = 0.2  # between the window's two warped halves. Noise seldom reaches it.
    min_gain: float = 0.12  # of that correlation over zero motion's. Noisy pixels and flicker do not reach it.
    gain_at_full_travel: float = 0.52  # Real motion of the target travel gains this fraction of its correlation.
    confident_correlation: float = 0.08  # Confident flow is valid with only this correlation.
    confident_sigma: float = 1.85  # Confident flow is also valid if its sigma is under this multiple of the typical.
    slow_sigma: float = 1.0  # Slow flow needs a sigma under this fraction of the typical travel.
    slow_neighbours: float = 0.8  # Nothing near slow flow may be faster by this fraction of the typical travel.
    event_radius: float = 0.04  # Flow is given this far from a recent event.
    hole_radius: float = 0.12  # Slow holes up to this size are filled, as at the focus of expansion.

    # Sigma for motion that the events do not show
    line_ratios: tuple[float, float] = (0.008, 0.025)  # structure tensor's eigenvalue ratio: only lines; enough texture
    along_lines: float = 3.0  # sigma on lines, over the normal flow. Motion along them can be much faster.
    vibration_px: float = 0.1  # A smaller amplitude, as from a drone's rotors, does not show in the image.

    # The temporal filter. These were fitted on simulation, with the real clips in view. The "residual" is the
    # acceleration that the network missed, and the "common sigma" is the part of its sigma that all cells share.
    velocity_memory: float = 0.4  # time constant of the mean of earlier motion, in windows
    residual_memory: float = 2.0  # the same for the residual. It is long, so that a hand's tremor averages out.
    correction: float = 0.8  # the fraction of the residual that is added to the flow
    max_correction: float = 3.0  # as a multiple of the acceleration that the network saw
    acceleration_noise: float = 0.025  # of the travel. It is subtracted from the acceleration that the network saw.
    sigma_scale: float = 0.85  # on the network's sigma
    common_sigma_removed: float = 0.78  # the fraction of the common sigma that the measured residual replaces
    max_common_sigma: float = 0.08  # of the travel. Any more has a cause other than acceleration.
    residual_scale: float = 0.8  # on the residual, as it enters sigma
    max_residual: float = 1.7  # as a multiple of the common sigma. Under vibration the residual overstates the error.


TUNING = Tuning()
