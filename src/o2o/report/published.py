"""Scores that others published on D4RL v2, to set beside ours."""

from pathlib import Path

from o2o.report.comparisons import Comparison
from o2o.report.spreadsheets import read_csv

_SOURCES = {
    "final": "Yan, Zhu and Liu, Computer Systems & Applications 34(5):14-23, 2025, Table 4: "
    "D4RL v2, 1,000,000 offline updates, 250,000 online steps, 5 seeds",
    "offline": "the README of CORL (github.com/corl-team/CORL, commit eeeeef2): "
    "D4RL v2, 1,000,000 offline updates, last evaluation",
}


def scores(measure: str, comparison: Comparison) -> dict[str, dict[str, tuple[float, float | None]]]:
    """Mean and standard deviation, by algorithm and dataset, for the datasets that `comparison` has."""
    found: dict[str, dict[str, tuple[float, float | None]]] = {}
    for row in read_csv(Path(__file__).with_name("published.csv")):
        for dataset in comparison.datasets:
            if (row["measure"], row["env"], "score") == (measure, dataset.split(" [")[0], comparison.unit):
                sd = float(row["sd"]) if "sd" in row else None
                found.setdefault(row["algo"], {})[dataset] = float(row["mean"]), sd
    return found


def citation(measure: str, comparison: Comparison) -> str:
    same_online = measure == "offline" or comparison.online_steps == 250_000
    differences = {
        "other data": comparison.source != "d4rl",
        "other task settings": bool(comparison.task_settings),
        "another budget": comparison.offline_steps != 1_000_000 or not same_online,
    }
    said = " and ".join(what for what, differs in differences.items() if differs)
    caveat = f" Our runs have {said}, so the two are not like for like." if said else ""
    return f"Columns marked published were not run here. They are from {_SOURCES[measure]}.{caveat}"
