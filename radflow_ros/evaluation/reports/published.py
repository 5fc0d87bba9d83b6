"""Other methods' figures, as papers tabulate them. None was measured here."""

from __future__ import annotations

from radflow_ros.evaluation.reports.results import Table

_SOURCE = "As tabulated in EDCFlow (arXiv 2506.03512)"

MVSEC = Table(
    "Published, not measured here: AEE at dt=1 (px)",
    ["method", "trained on", "outdoor_day1", "indoor_flying1", "indoor_flying2", "indoor_flying3"],
    [
        ["MultiCM", "nothing", "0.30", "0.42", "0.60", "0.50"],
        ["EV-MGRFlowNet", "events alone", "0.28", "0.41", "0.70", "0.59"],
        ["EV-FlowNet", "grey frames", "0.49", "1.03", "1.72", "1.53"],
        ["E-RAFT", "labels", "0.24", "1.10", "1.94", "1.66"],
        ["EDCFlow", "labels", "0.23", "0.97", "1.49", "1.38"],
    ],
    f"{_SOURCE}. The methods' own code differs in ranges, crops and masks, MultiCM may see later events, "
    "and dt=4 and the 20 Hz intervals are other tasks: compare with care.",
)

DSEC = Table(
    "Published, not measured here: DSEC's test set",
    ["method", "trained on", "EPE (px)", "AE (°)", "1PE (%)", "3PE (%)"],
    [
        ["EDCFlow", "labels", "0.72", "2.65", "10.0", "2.1"],
        ["IDNet, 1/4 resolution", "labels", "0.72", "2.72", "10.1", "2.0"],
        ["E-RAFT", "labels", "0.79", "2.85", "12.7", "2.7"],
        ["Five networks", "simulation alone", "1.25–1.49", None, None, "5.3–8.3"],
        ["Taming CM", "events alone", "2.33", "10.56", "68.3", "17.8"],
        ["MultiCM", "nothing", "3.47", "13.98", "76.6", "30.9"],
    ],
    f"{_SOURCE}. The test set's ground truth is withheld, and a score on training sequences is not comparable.",
)
