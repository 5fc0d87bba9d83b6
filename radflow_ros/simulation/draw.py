"""Random draws that scenes and sensors share."""

import math

from numpy.random import Generator


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sometimes(rng: Generator, chance: float, low: float, high: float) -> float:
    """Log-uniform with this chance, otherwise zero."""
    return log_uniform(rng, low, high) if rng.random() < chance else 0.0
