"""The calibration of sigma, as tables."""

from __future__ import annotations

import math

from radflow_ros.evaluation.reports.results import Figures, Table

_DIVISIONS = {
    "by_quantile": "in fifths of the pixels, by rising sigma",
    "by_range": "in equally wide fifths of its range, up to its 99th percentile",
}


def calibration_tables(figures: Figures) -> list[Table]:
    cut = f"Dropping the least certain fifth cuts the error by {figures['error_cut']:.1%}."
    head = ["fifth", "pixels", "mean sigma", "mean error", "error / sigma"]
    return [
        Table(
            f"Sigma, {words}",
            head,
            [[number, *fifth.values()] for number, fifth in enumerate(figures[division], 1)],
            cut if division == "by_quantile" and math.isfinite(figures["error_cut"]) else "",
        )
        for division, words in _DIVISIONS.items()
    ]
