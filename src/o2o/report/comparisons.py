"""The pooling rules: which runs share a table, a column and a row. Only seeds are ever averaged."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from o2o.config.identity import digest
from o2o.report.labels import NAMES, printable, slugify, tell_apart
from o2o.report.records import Outcome, Run

_SOURCES = {
    "d4rl": "D4RL v2 data",
    "replica": "Replica data (not D4RL)",
    "minari": "Minari data (not D4RL v2)",
    "file": "Data from a file",
    "none": "No dataset",
}


@dataclass(frozen=True)
class Method:
    """An algorithm with one ablation and one value of every hyperparameter."""

    algo: str
    ablation: str
    label: str


@dataclass(frozen=True)
class Comparison:
    """Methods side by side, on one source of data and at one budget."""

    slug: str
    source: str
    offline_steps: int
    online_steps: int
    unit: str
    seeds: list[int]  # the seeds that every cell should have
    methods: list[Method]
    datasets: list[str]
    cells: dict[tuple[str, Method], list[Run]]

    def runs(self, dataset: str, method: Method) -> list[Run]:
        return self.cells.get((dataset, method), [])

    def finished(self, dataset: str, method: Method) -> list[Run]:
        return [run for run in self.runs(dataset, method) if run.finished]

    def size(self, method: Method) -> int:
        return sum(len(self.runs(dataset, method)) for dataset in self.datasets)

    def example(self, method: Method) -> Outcome:
        """Any run of `method`: they share its settings."""
        return next(runs for (_, other), runs in self.cells.items() if other == method)[0].outcome

    @property
    def details(self) -> list[tuple[str, dict[str, Any]]]:
        """Each column's and each row's label, with all the settings that it stands for."""
        found = [(method.label, _hyperparameters(self.example(method))) for method in self.methods]
        for dataset in self.datasets:
            row = [run.outcome for method in self.methods for run in self.runs(dataset, method)]
            outcome = max(row, key=lambda outcome: outcome.sha256 is not None)
            data = outcome.model_dump(include={"data", "rows", "sha256"}, exclude_none=True)
            found.append((dataset, _task(outcome) | data))
        return found

    @property
    def outcomes(self) -> list[Outcome]:
        return [run.outcome for runs in self.cells.values() for run in runs]

    @property
    def quantity(self) -> str:
        return "normalised score" if self.unit == "score" else "raw return"

    @property
    def title(self) -> str:
        source = _SOURCES.get(self.source, printable(self.source))
        return f"{source}, {self.offline_steps:,} offline updates, {self.online_steps:,} online steps"

    @property
    def task_settings(self) -> list[str]:
        """Time limits and arguments given to the tasks. They change a score, but not a dataset's name."""
        return sorted(
            {
                printable(f"{key.removeprefix('env.')}={value}")
                for outcome in self.outcomes
                for key, value in outcome.settings.items()
                if key.startswith(("env.kwargs.", "env.max_episode_steps"))
            }
        )

    @property
    def protocol(self) -> str:
        """The part of a caption that every table and figure shares."""
        seeds = ", ".join(map(str, self.seeds))
        episodes = sorted({str(outcome.settings.get("eval.episodes")) for outcome in self.outcomes})
        parts = [f"{self.title}; seeds: {seeds}; episodes per evaluation: {' or '.join(episodes)}."]
        if names := sorted({outcome.data for outcome in self.outcomes if outcome.data}):
            parts.append(f"Data: {printable(', '.join(names))}.")
        if rows := [outcome.rows for outcome in self.outcomes if outcome.rows]:
            ends = " to ".join(f"{n:,}" for n in sorted({min(rows), max(rows)}))
            parts.append(f"Rows per dataset: {ends}.")
        if any(outcome.hardware for outcome in self.outcomes):
            machines = sorted({outcome.hardware or "not recorded" for outcome in self.outcomes})
            parts.append(f"Hardware: {printable(', '.join(machines))}.")
        if given := self.task_settings:
            parts.append(f"Task settings: {textwrap.shorten(', '.join(given), 160, placeholder=' etc')}.")
        if not any("env.id" in outcome.settings for outcome in self.outcomes):
            parts.append("These runs have no simulator, so nothing was evaluated.")
        for method in self.methods:
            outcome = self.example(method)
            if outcome.source != self.source:
                parts.append(f"{method.label} uses no dataset.")
            elif outcome.offline_steps != self.offline_steps:
                parts.append(f"{method.label} has no offline updates.")
        return " ".join(parts)


def without_repeats(runs: Iterable[Run]) -> tuple[list[Run], list[str]]:
    """A seed counts once, however many copies there are: the first finished one."""
    kept: dict[str, Run] = {}
    notes = []
    for run in sorted(runs, key=lambda run: not run.finished):
        identity = run.outcome.model_dump(exclude={"name", "status", "offline", "final", "data", "hardware"})
        first = kept.setdefault(digest(identity), run)
        if run.finished and run.outcome.final != first.outcome.final:
            notes.append(f"Two copies of {run.outcome.name} have different scores. The first one counts.")
        elif run.finished == first.finished and run.folder and not first.folder:
            kept[digest(identity)] = run  # prefer the folder: it is newer, and has the states for t-SNE
    return list(kept.values()), notes


def compare(runs: Sequence[Run], seeds: Sequence[int] = ()) -> list[Comparison]:
    """Sort runs into comparisons. `seeds` are the expected ones: by default, all that a comparison has."""
    groups: dict[tuple[str, int, int, str], list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.outcome.source == "none", run.outcome.offline_steps == 0)):
        o = run.outcome
        # Raw returns of two tasks have no common scale.
        own = (o.source, o.offline_steps, o.online_steps, "" if o.unit == "score" else f"return:{o.env}")
        # A baseline without pretraining gets a column beside the methods that it is a baseline for.
        hosts = [
            key
            for key, group in groups.items()
            if o.offline_steps == 0
            and key[2:] == own[2:]
            and o.source in (key[0], "none")
            and any(_task(other.outcome) == _task(o) for other in group)
        ]
        for key in hosts or [own]:
            groups[key].append(run)

    comparisons = []
    slugs: Counter[str] = Counter()
    for (source, offline_steps, online_steps, scale), group in sorted(groups.items()):
        slug = slugify(f"{source}_{offline_steps}_{online_steps}_{scale}".rstrip("_"))
        slugs[slug.lower()] += 1
        methods, rows = _methods(group), _datasets(group)
        cells: dict[tuple[str, Method], dict[int, Run]] = defaultdict(dict)
        for run, method, datasets in zip(group, methods, rows, strict=True):
            for dataset in datasets:
                known = cells[dataset, method].get(run.outcome.seed)
                cells[dataset, method][run.outcome.seed] = known if known and known.finished else run
        comparisons.append(
            Comparison(
                slug=slug if slugs[slug.lower()] == 1 else f"{slug}.{slugs[slug.lower()]}",
                source=source,
                offline_steps=offline_steps,
                online_steps=online_steps,
                unit=group[0].outcome.unit,
                seeds=sorted(set(seeds) or {run.outcome.seed for run in group}),
                methods=sorted(set(methods), key=_column_order),
                datasets=sorted({dataset for dataset, _ in cells}, key=_row_order),
                cells={key: [cell[seed] for seed in sorted(cell)] for key, cell in cells.items()},
            )
        )
    return comparisons


def _task(outcome: Outcome) -> dict[str, Any]:
    return {"env.name": outcome.env, **{k: v for k, v in outcome.settings.items() if k.startswith("env.")}}


def _hyperparameters(outcome: Outcome) -> dict[str, Any]:
    return {key: value for key, value in outcome.settings.items() if not key.startswith("env.")}


def _methods(runs: Sequence[Run]) -> list[Method]:
    names, settings = [], []
    for o in (run.outcome for run in runs):
        name = NAMES.get(o.algo, o.algo)
        names.append(name if o.ablation == "none" else f"{name} ({o.ablation})")
        own = {"algo": o.algo, "data": o.source, "offline.steps": o.offline_steps}
        settings.append(_hyperparameters(o) | own)
    labels = tell_apart(names, settings)
    return [Method(r.outcome.algo, r.outcome.ablation, label) for r, label in zip(runs, labels, strict=True)]


def _datasets(runs: Sequence[Run]) -> list[list[str]]:
    """The labels of the table rows that each run belongs in. A run that read no data is in all its task's."""
    outcomes = [run.outcome for run in runs]
    hashed = {digest(_task(o)) for o in outcomes if o.sha256}
    named = [o for o in outcomes if o.sha256 or digest(_task(o)) not in hashed]
    identities = [_task(o) | {"rows": o.rows, "sha256": (o.sha256 or "")[:8]} for o in named]
    rows: dict[str, dict[str | None, str]] = defaultdict(dict)
    for o, label in zip(named, tell_apart([o.env for o in named], identities), strict=True):
        rows[digest(_task(o))][o.sha256] = label
    return [
        [rows[digest(_task(o))][o.sha256]] if o.sha256 else list(rows[digest(_task(o))].values())
        for o in outcomes
    ]


def _column_order(method: Method) -> tuple[int, str, bool, str]:
    rank = list(NAMES).index(method.algo) if method.algo in NAMES else len(NAMES)
    return rank, method.algo, method.ablation != "none", method.label


def _row_order(dataset: str) -> tuple[str, int, str]:
    task, _, quality = dataset.split(" [")[0].partition("-")
    qualities = ["random", "medium", "medium-replay", "medium-expert", "expert"]
    return task, qualities.index(quality) if quality in qualities else len(qualities), dataset
