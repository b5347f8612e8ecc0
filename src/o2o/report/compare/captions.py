"""What the reader must be told about a comparison: in captions, in notes and in the list of settings."""

import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from o2o.config import SCORED_POLICIES
from o2o.report.compare.variants import differing, short_key
from o2o.report.labels import printable
from o2o.report.load.runs import changed_modules, code_settings
from o2o.runs.record import Record
from o2o.system.formatting import natural_order

if TYPE_CHECKING:
    from o2o.report.compare.comparisons import Comparison


def seeds_rule(comparison: "Comparison") -> str:
    over = "one seed" if len(comparison.seeds) == 1 else "mean ± sample sd over seeds"
    diverged = any(record.diverged for record in comparison.records)
    return f"{over}; n counts finished {'and diverged runs' if diverged else 'runs'}"


def protocol(comparison: "Comparison") -> str:
    """The part of a caption that every table and figure shares."""
    records, seeds = comparison.records, ", ".join(map(str, comparison.seeds))
    episodes = sorted({str(record.settings.get("eval.episodes")) for record in records}, key=natural_order)
    parts = [f"{comparison.title}; seeds: {seeds}; episodes per evaluation: {' or '.join(episodes)}."]
    if names := sorted({str(name) for record in records if (name := record.data.get("name"))}):
        parts.append(f"Data: {printable(', '.join(names))}.")
    if rows := [count for record in records if isinstance(count := record.data.get("rows"), int)]:
        ends = " to ".join(f"{n:,}" for n in sorted({min(rows), max(rows)}))
        parts.append(f"Rows per dataset: {ends}.")
    if any(record.hardware for record in records):
        machines = sorted({record.hardware or "not recorded" for record in records})
        parts.append(f"Hardware: {printable(', '.join(machines))}.")
    if given := task_settings(comparison):
        tasks = {repr(given_to_task(record)) for record in records}
        where = " of some rows" if len(tasks) > 1 else ""
        parts.append(f"Task settings{where}: {textwrap.shorten(', '.join(given), 160, placeholder=' etc')}.")
    if not any("env.id" in record.settings for record in records):
        parts.append("These runs have no simulator, so nothing was evaluated.")
    if any(record.diverged for record in records):
        at_most = ", and at most 0" if comparison.unit == "score" else ""
        parts.append(
            "Except in curves, a seed that diverged counts as ending at the lowest evaluation of any run on "
            f"its dataset{at_most}."
        )
    return " ".join(dict.fromkeys(parts + _about_methods(comparison)))


def _about_methods(comparison: "Comparison") -> list[str]:
    parts = []
    scored = defaultdict(list)
    for method in comparison.methods:
        record = comparison.example(method)
        if record.source != comparison.source:
            parts.append(f"{method.label} uses no dataset.")
        elif record.offline_steps != comparison.offline_steps:
            parts.append(f"{method.label} has no offline updates.")
        elif record.online_steps != comparison.online_steps:
            parts.append(f"{method.label} has no online phase, so its offline score is its final one.")
        if "pretrained" in record.settings:
            agent = printable(str(record.settings.get("algo.offline._target_")).rpartition(".")[2])
            parts.append(f"{method.label} starts from networks that {agent} pretrained in another run.")
        if "start_from" in record.settings:
            parts.append(f"{method.label} goes on from another run, whose steps are not counted.")
        records = comparison.records_of(method)
        policies = {each.scored_policy for each in records if each.status == "finished"}
        for policy in sorted(policies - {"latest"}):
            scored[SCORED_POLICIES[policy] + " in some runs" * (len(policies) > 1)].append(method.family)
        # Many authors choose some settings for each dataset.
        by_dataset = differing([record.hyperparameters for record in records]) + changed_modules(records)
        if keys := [short_key(key) for key in by_dataset if key != "eval.episodes"]:
            listed = textwrap.shorten(", ".join(keys), 120, placeholder=" etc")
            parts.append(f"{method.family} differs by dataset in {listed}.")
    for wording, families in scored.items():
        *others, last = dict.fromkeys(families)
        subject = f"{', '.join(others)} and {last} are" if others else f"{last} is"
        parts.append(f"{subject} scored on {wording}.")
    return parts


def task_settings(comparison: "Comparison") -> list[str]:
    """Time limits and arguments given to the tasks. They change a score, but not a dataset's name."""
    return sorted({text for record in comparison.records for text in given_to_task(record)})


def details(comparison: "Comparison") -> list[tuple[str, dict[str, Any]]]:
    """Each column's and each row's label, with all the settings that it stands for."""
    found = []
    for method in comparison.methods:
        own = {d: runs[-1].record for d in comparison.datasets if (runs := comparison.runs(d, method))}
        settings = {dataset: o.hyperparameters | code_settings(o) for dataset, o in own.items()}
        tuned = {
            key: "; ".join(f"{dataset}: {values.get(key)}" for dataset, values in settings.items())
            for key in differing(list(settings.values()), twins=True)
        }
        found.append((method.label, next(iter(settings.values())) | tuned))
    for dataset in comparison.datasets:
        row = [run.record for method in comparison.methods for run in comparison.runs(dataset, method)]
        record = max(row, key=lambda record: record.sha256 is not None)
        data = {"data": record.data.get("name"), "rows": record.data.get("rows"), "sha256": record.sha256}
        found.append((dataset, record.task | {key: v for key, v in data.items() if v is not None}))
    return found


def doubt_notes(comparison: "Comparison") -> list[str]:
    doubts = {(record.env, doubt) for record in comparison.records for doubt in record.accepted}
    return [f"Runs on {env} were trained in spite of the check {doubt}" for env, doubt in sorted(doubts)]


def code_notes(comparison: "Comparison") -> list[str]:
    """What the reader must know where a user's code changed between runs, or may have."""
    notes = []
    for method in comparison.methods:
        family = [
            o for m in comparison.methods if m.family == method.family for o in comparison.records_of(m)
        ]
        if modules := changed_modules(family):
            notes.append(
                f"The runs of {method.family} were trained by different versions of your code or files "
                f"({', '.join(modules)}). Seeds of different versions are not averaged. "
                "To train the older ones again, repeat their command with rerun=true."
            )
        cells = (comparison.runs(dataset, method) for dataset in comparison.datasets)
        if any(len({run.record.installed for run in runs} - {None}) > 1 for runs in cells):
            notes.append(
                f"The seeds of {method.label} were trained by different versions of o2o or of an "
                "installed task, and are averaged. If that matters, repeat the older with rerun=true."
            )
        codes = [record.code for record in comparison.records_of(method)]
        if None in codes and any(codes):
            notes.append(
                f"{codes.count(None)} of the {len(codes)} runs of {method.label} have no record of their "
                "code. They are averaged with the others, which is right only if you have not changed it."
            )
    for dataset in comparison.datasets:
        runs = [(m.family, run.record) for m in comparison.methods for run in comparison.runs(dataset, m)]
        told = {name for family, _ in runs for name in changed_modules(o for f, o in runs if f == family)}
        if modules := [name for name in changed_modules(o for _, o in runs) if name not in told]:
            notes.append(
                f"The methods on {dataset} were trained with different versions of your code or files "
                f"({', '.join(modules)}), so their scores may not be comparable."
            )
    return list(dict.fromkeys(notes))


def given_to_task(record: Record) -> list[str]:
    return [
        printable(f"{key.removeprefix('env.')}={value}")
        for key, value in record.settings.items()
        if key.startswith(("env.kwargs.", "env.max_episode_steps"))
    ]
