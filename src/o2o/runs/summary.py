"""What a command says when it ends: the scores, and each run that did not finish."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from rich import box
from rich.console import Console
from rich.table import Table

from o2o.errors import O2OError
from o2o.runs.folder import Result
from o2o.system.console import say, stdout

_SOURCES = {
    "d4rl": "D4RL v2",
    "replica": "replica, so these are not D4RL scores",
    "file": "a file",
    "minari": "Minari",
    "none": "none, online only",
}


def mean_final(results: Sequence[Result]) -> float | None:
    """The mean final score, or the mean return where the task has no reference returns."""
    values = [value for result in results if (value := _values(result)[1]) is not None]
    return fmean(values) if values else None


def conclude(results: Sequence[Result], labels: Mapping[Path, str] | None = None) -> None:
    """Print the score table, and raise if a run did not finish. `labels` tell a sweep's settings apart."""
    settings: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        settings[str(result.folder).rpartition("_seed")[0]].append(result)
    rows = [(str(result.seed), [result]) for result in results] if len(settings) == 1 else []
    if len(rows) != 1:
        rows += [(f"n={len(_finished(runs))}/{len(runs)}", runs) for runs in settings.values()]

    table = Table("algo", "env", "data", "seed", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("offline", justify="right")
    table.add_column("final", justify="right")
    for seeds, runs in rows:
        first = runs[0]
        algo = first.algo if first.ablation == "none" else f"{first.algo} {first.ablation}"
        name = f"{algo} {(labels or {}).get(first.folder, '')}".strip()
        offline, final = (_cell(_finished(runs), phase) for phase in (0, 1))
        table.add_row(
            name, first.env, first.data["source"], seeds, offline, final if _finished(runs) else "failed"
        )
    # Wide enough that nothing is cut short in a log file.
    Console(width=max(stdout.width, 200), markup=False, emoji=False, highlight=False).print(table)

    spread = ", mean ± standard deviation over seeds" if len(results) > len(settings) else ""
    sources = "; ".join(dict.fromkeys(_SOURCES[result.data["source"]] for result in results))
    what = "Normalised score" if any(r.final_score is not None for r in results) else "Return"
    stdout.print(f"{what} at each phase's last evaluation{spread}. Data: {sources}.")
    stdout.print(f"Saved in {os.path.commonpath([result.folder.absolute() for result in results])}")

    unfinished = [result for result in results if result.status != "finished"]
    for result in unfinished:
        say(f"{result.status.capitalize()}: {result.folder}: {result.error}")
    if unfinished:
        raise O2OError(f"{len(unfinished)} of {len(results)} runs did not finish.")


def _finished(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.status == "finished"]


def _values(result: Result) -> tuple[float | None, float | None]:
    if result.final_score is None:
        return result.offline_return, result.final_return
    return result.offline_score, result.final_score


def _cell(results: Sequence[Result], phase: int) -> str:
    values = [value for result in results if (value := _values(result)[phase]) is not None]
    if not values:
        return "-"
    spread = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
    unit = " (return)" if results[0].final_score is None else ""
    return f"{fmean(values):.1f}{spread}{unit}"
