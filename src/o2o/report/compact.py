"""Scores and curves as two CSV files: small enough to commit, and enough to make the report again."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from o2o.errors import O2OError
from o2o.report.labels import TRACE_TITLES, in_panel_order
from o2o.report.records import EVALUATION, FORMAT, OFFLINE_SHARE, Curve, Outcome, Run, check_format, is_trace
from o2o.report.spreadsheets import read_csv, to_csv
from o2o.system.files import atomic

RUNS, CURVES = "runs.csv", "curves.csv"


def read_compact(folder: Path) -> list[Run]:
    outcomes = {}
    for row in read_csv(folder / RUNS):
        check_format(row["format"])
        outcomes[row["run"]] = Outcome.model_validate({**row, "settings": json.loads(row["settings"])})
    curves: dict[str, dict[tuple[str, str], Curve]] = {number: defaultdict(dict) for number in outcomes}
    for row in sorted(read_csv(folder / CURVES), key=lambda row: int(row["step"])):
        for key in row:
            if key in (EVALUATION, OFFLINE_SHARE) or is_trace(key):
                curves[row["run"]][row["phase"], key][int(row["step"])] = float(row[key])
    return [Run(outcome, dict(curves[number])) for number, outcome in outcomes.items()]


def write_compact(runs: Sequence[Run], folder: Path) -> None:
    _refuse_to_lose_runs(runs, folder)
    outcomes, points = [], []
    for number, run in enumerate(sorted(runs, key=lambda run: run.outcome.name)):
        settings = json.dumps(run.outcome.settings, separators=(",", ":"))
        outcomes.append({"format": FORMAT, "run": number, **run.outcome.model_dump(), "settings": settings})
        rows: dict[tuple[str, int], dict[str, Any]] = defaultdict(dict)
        for (phase, key), curve in run.curves.items():
            for step, value in curve.items():
                # Evaluations keep every digit, so that the tables come out the same. Traces are only drawn.
                rows[phase, step][key] = value if key == EVALUATION else float(f"{value:.4g}")
        points += [{"run": number, "phase": p, "step": step, **rows[p, step]} for p, step in sorted(rows)]
    # A trace with a title always has a column, so that saving the same runs again changes no line.
    traces = in_panel_order({*TRACE_TITLES, *(key for run in runs for _, key in run.curves)} - {EVALUATION})
    with atomic(folder / RUNS) as runs_file, atomic(folder / CURVES) as curves_file:
        runs_file.write_bytes(to_csv(outcomes, ["format", "run", *Outcome.model_fields]).encode())
        curves_file.write_bytes(to_csv(points, ["run", "phase", "step", EVALUATION, *traces]).encode())


def _refuse_to_lose_runs(runs: Sequence[Run], folder: Path) -> None:
    """Do not overwrite a finished run that `runs` lacks: these files may be its only record."""
    if not any((folder / name).exists() for name in (RUNS, CURVES)):
        return
    try:
        held = read_compact(folder)
    except (OSError, ValueError, KeyError) as error:
        raise O2OError(f"{folder} has a {RUNS} or {CURVES} that is not compact results of o2o.") from error
    kept = {(run.outcome.name, run.outcome.online_steps) for run in runs if run.finished}
    lost = [run for run in held if run.finished and (run.outcome.name, run.outcome.online_steps) not in kept]
    if lost:
        raise O2OError(
            f"{folder} holds {len(lost)} finished runs that this report lacks, such as "
            f"{lost[0].outcome.name}. To keep them, name {folder} as an input too; or choose another folder."
        )
