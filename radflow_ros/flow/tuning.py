"""The estimator's constants. docs/method.md says what each rule is worth."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """Lengths are in r_max. "Typical" is a mean over the events that clearly move."""

    # The window's length
    travel: tuple[float, float] = (0.055, 0.10)  # aim for the median, limit for the 90th percentile: as in training
    longest_ns: int = 500_000_000  # Older motion says little of the present. It grows in step with a sensor over
    large_px: float = 400  # this r_max, so that all sensors see equally few px/s.
    shortest_ns: int = 200_000  # about a pixel's own latency

    # Following and searching
    cold_events: float = 0.22  # a pixel: what a usual scene fires over the aimed travel
    cold_factors: tuple[float, ...] = (1, 1 / 5, 5, 1 / 25, 50)  # on that count, for sparser and denser scenes
    cold_iterations: int = 4  # at most, from zero motion. A followed window takes one.
    settled: float = 0.12  # Iterations end when a step is this small a share of the motion.
    refit: float = 1.4  # A window that proves too long or too short by this factor is fitted again.
    good: float = 0.7  # A window that gives flow for this share of its recent events ends a search.
    dropped: float = 0.8  # When the share falls to this part of its peak, a shorter window is tried.
    better: float = 0.85  # Two shares that differ by less than this ratio tie, and the earlier window stays.
    stirred: float = 2.0  # A still camera gets one try an estimate, until its event rate grows by this factor.

    # The second window
    second: tuple[float, ...] = (5, 1 / 6, 1 / 18)  # lengths to try, against the first
    crowded: float = 0.08  # Something fast may be in view if this share of the events crowds without clear motion,
    widespread: float = 0.7  # and something slow if this share of the cells with events has none.
    handover: float = 0.025  # The shorter window takes what moves this far in it, and the longer one the rest.
    worthwhile: float = 0.1  # the share of its events for which the added window must give flow
    retry_ns: tuple[int, int] = (32_000_000, 1_000_000_000)  # The wait doubles with each try that finds nothing.

    # Validity
    recent: float = 0.3  # This last part of a window shows where something still moves.
    fewest: int = 20  # recent events, for there to be any flow
    latest: float = 0.16  # Motion has stopped if this last part of a window
    silent: float = 0.4  # has this share of its event rate.
    confident: float = 0.5  # Above this confidence, the network holds its flow more likely right than wrong.
    slowed: float = 0.65  # Flow below this share of the window's mean motion is mostly the past.
    aligned: float = 0.2  # The correlation of the window's two warped halves that noise seldom reaches,
    lead: float = 0.12  # and its lead over zero motion that noisy pixels and flicker do not reach.
    blurred: float = 0.52  # Over a window at the aimed travel, the lead is at least this share of the correlation.
    weakly_aligned: float = 0.08  # Confident flow needs only this correlation,
    extrapolated: float = 1.85  # or a sigma of at most this many times the typical one.
    slow_sigma: float = 1.0  # Unconfident flow counts if its sigma is under this share of the typical motion,
    gentle: float = 0.8  # and nothing nearby is faster by this share of it.
    reach: float = 0.04  # Flow is given this far from a recent event,
    hole: float = 0.12  # and in a slow hole of this radius, as at the focus of expansion.

    # Sigma
    lines: tuple[float, float] = (0.008, 0.025)  # structure tensors' eigenvalue ratios: only lines; enough texture
    along_lines: float = 3.0  # sigma there, over the speed across the lines. Motion along them can be much faster.
    vibration_px: float = 0.1  # A smaller amplitude, as from a drone's rotors, does not show in the image.

    # The temporal filter. Its constants were fitted, on simulation and with the real clips in view.
    memory: float = 0.4  # windows, over which earlier motion is averaged
    lasting: float = 2.0  # windows, over which a miss must last to be corrected. A hand's tremor does not.
    gain: float = 0.8  # Flow is corrected by this part of the miss,
    most_gain: float = 3.0  # and by at most this many times the network's own acceleration,
    dead_band: float = 0.025  # less this share of the motion, which is its noise.
    kept_sigma: float = 0.85  # the factor on the network's sigma,
    dropped_sigma: float = 0.78  # after taking away this much of the part that all cells share,
    most_shared: float = 0.08  # up to this share of the motion. More is doubt of another kind.
    added_sigma: float = 0.8  # the factor on the miss that replaces it,
    most_missed: float = 1.7  # which counts up to this many times that part. Under vibration it overshoots.


TUNING = Tuning()
