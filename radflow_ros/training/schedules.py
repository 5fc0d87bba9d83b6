"""Learning-rate schedules: the fraction of the peak rate, as `progress` goes from 0 to 1.

torch's schedulers count steps, but a run with a time budget does not know how many it will take.
"""

import math


def one_cycle(progress: float, warm_up: float) -> float:
    """Rises linearly from 1/25 during the warm-up, and then falls linearly to zero."""
    return 0.04 + 0.96 * progress / warm_up if progress < warm_up else (1 - progress) / (1 - warm_up)


def plateau(progress: float, warm_up: float) -> float:
    """Warms up as `one_cycle` does, stays at the peak, and falls linearly to zero over the last 65% of the run."""
    return min(one_cycle(progress, warm_up) if progress < warm_up else 1, (1 - progress) / 0.65)


def cosine(progress: float, warm_up: float) -> float:
    """Warms up as `one_cycle` does, and then falls along half a cosine."""
    linear = one_cycle(progress, warm_up)
    return linear if progress < warm_up else (1 - math.cos(math.pi * linear)) / 2


def piecewise(progress: float, warm_up: float) -> float:
    """FlowNet2's long schedule, without a warm-up: halved after a third of the run, and after each further sixth."""
    return 0.5 ** max(math.floor(6 * progress) - 1, 0)


SCHEDULES = {"one-cycle": one_cycle, "plateau": plateau, "cosine": cosine, "piecewise": piecewise}
