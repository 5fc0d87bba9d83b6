"""Learning rates over their peak, as `progress` goes from 0 to 1."""

import math


def one_cycle(progress: float, warm_up: float) -> float:
    """Linearly up from a twenty-fifth, then linearly down to zero."""
    return 0.04 + 0.96 * progress / warm_up if progress < warm_up else (1 - progress) / (1 - warm_up)


def cosine(progress: float, warm_up: float) -> float:
    return (
        one_cycle(progress, warm_up)
        if progress < warm_up
        else (1 - math.cos(math.pi * one_cycle(progress, warm_up))) / 2
    )


def piecewise(progress: float, warm_up: float) -> float:
    """FlowNet2's long schedule, without warming up: halved after a third of the run, and after each further sixth."""
    return 0.5 ** max(math.floor(6 * progress) - 1, 0)


SCHEDULES = {"one-cycle": one_cycle, "cosine": cosine, "piecewise": piecewise}
