"""Whether sigma means what it says: it should be the mean endpoint error of the pixels that carry it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
RANGE = (0, 99)  # percentiles. Outliers must not set the range, so they join the last fifth.


def calibration(sigma: Values, error: Values) -> dict[str, Any]:
    """Takes each pixel's sigma and endpoint error, in one unit. A fifth without pixels has NaN for its means."""
    order = np.argsort(sigma, kind="stable")
    sigma, error = sigma[order], error[order]
    quantiles = np.arange(1, 5) * len(sigma) // 5
    low, high = np.percentile(sigma, RANGE) if len(sigma) else (0, 0)
    edges = sigma.searchsorted(np.linspace(low, high, 6)[1:-1])
    return {
        "by_quantile": _fifths(sigma, error, quantiles),
        "by_range": _fifths(sigma, error, edges),
        "error_cut": 1 - _ratio(_mean(error[: quantiles[-1]]), _mean(error)),  # by dropping the least certain fifth
    }


def _fifths(sigma: Values, error: Values, cuts: NDArray[np.intp]) -> list[dict[str, Any]]:
    return [
        {
            "pixels": len(sigmas),
            "sigma": _mean(sigmas),
            "error": _mean(errors),
            "ratio": _ratio(_mean(errors), _mean(sigmas)),
        }
        for sigmas, errors in zip(np.split(sigma, cuts), np.split(error, cuts), strict=True)
    ]


def _mean(values: Values) -> float:
    return float(values.mean()) if len(values) else math.nan


def _ratio(a: float, b: float) -> float:
    return a / b if b else math.nan
