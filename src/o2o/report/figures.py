"""Learning curves, their sum, ablations, aggregates, and each method's traces."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from o2o.report.comparisons import Comparison, Method
from o2o.report.labels import TRACE_TITLES, in_panel_order, printable, slugify
from o2o.report.records import EVALUATION, Curve
from o2o.report.style import DASHES, Looks, Picture, legend, panels, render
from o2o.report.tables import Table, count

_BAND = "Lines are the mean over finished seeds and bands run from the lowest to the highest, unsmoothed."
_STEPS = {"offline": "Offline updates", "online": "Online steps"}


def figures(comparison: Comparison, tables: Sequence[Table], looks: Looks) -> list[Picture]:
    """Every figure that has something to show."""
    methods = comparison.methods
    whole = {method.algo for method in methods if method.ablation == "none"}
    # With several algorithms, the main figures leave out the ablations, which get figures of their own.
    main = [m for m in methods if m.ablation == "none" or m.algo not in whole or len(whole) == 1]
    pictures = [
        *_curves(comparison, main, looks, "online", "curves", "Online learning curves"),
        *_summed(comparison, main, looks),
    ]
    for number, ablated in enumerate(m for m in methods if m.ablation != "none" and m.algo in whole):
        pair = [_parent(comparison, ablated), ablated]
        name = _unused(f"ablation-{slugify(ablated.label)}", number, pictures)
        pictures += _curves(comparison, pair, looks, "online", name, f"Ablation: {ablated.label}", ablated)
    for table in tables:
        if table.name == "aggregates" and any(record["low"] is not None for record in table.records):
            pictures.append(_intervals(comparison, table, looks))
    offline = list(_curves(comparison, main, looks, "offline", "offline-curves", "Offline learning curves"))
    pictures = pictures + offline if comparison.online_steps else offline + pictures
    for number, method in enumerate(methods):
        pictures += _traces(comparison, method, _unused(f"traces-{slugify(method.label)}", number, pictures))
    return pictures


def _parent(comparison: Comparison, ablated: Method) -> Method:
    """Of the variants of the whole algorithm, the one whose settings are nearest to the ablation's."""
    own = comparison.example(ablated).settings

    def distance(method: Method) -> int:
        other = comparison.example(method).settings
        return sum(own.get(key) != other.get(key) for key in own | other if not key.startswith("env."))

    variants = [m for m in comparison.methods if (m.algo, m.ablation) == (ablated.algo, "none")]
    return min(variants, key=lambda m: (distance(m), -comparison.size(m)))


def _unused(name: str, number: int, pictures: Sequence[Picture]) -> str:
    name = name.lower()
    return f"{name}.{number}" if any(picture.name == name for picture in pictures) else name


def stack(curves: Sequence[Curve]) -> tuple[list[int], np.ndarray]:
    """The steps that all curves have, and their values there: [curves, steps]. Nothing is interpolated."""
    curves = [curve for curve in curves if curve]
    steps = sorted(set.intersection(*map(set, curves))) if curves else []
    return steps, np.array([[curve[step] for step in steps] for curve in curves])


def _step_axis(axes: Axes, phase: str) -> None:
    axes.set_xlabel(_STEPS[phase])
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _curves(
    comparison: Comparison,
    methods: Sequence[Method],
    looks: Looks,
    phase: str,
    name: str,
    title: str,
    needed: Method | None = None,
) -> Iterator[Picture]:
    drawn = {
        (dataset, method)
        for (dataset, method), runs in comparison.cells.items()
        if method in methods and any(len(run.curve(phase)) > 1 for run in runs)
    }
    datasets = [
        d for d in comparison.datasets if any((d, m) in drawn for m in ([needed] if needed else methods))
    ]
    if not datasets:
        return
    figure, grid = panels(len(datasets))
    rule = _BAND
    for axes, dataset in zip(grid, datasets, strict=True):
        short = []
        for method in (method for method in methods if (dataset, method) in drawn):
            look = looks[method.label]
            steps, values = stack([run.curve(phase) for run in comparison.finished(dataset, method)])
            if steps:
                axes.plot(steps, values.mean(0), markevery=max(1, len(steps) // 5), **look)
                axes.fill_between(steps, values.min(0), values.max(0), color=look["color"], alpha=0.18, lw=0)
            for run in comparison.runs(dataset, method):
                if not run.finished and (curve := run.curve(phase)):
                    axes.plot(list(curve), list(curve.values()), color=look["color"], lw=0.6)
                    rule = f"{_BAND} A hairline is a run that has not finished."
            if len(values) < len(comparison.seeds):
                short.append(f"{method.label} {count(len(values), len(comparison.seeds))}")
        axes.set(title=textwrap.fill(dataset, 38), ylabel=comparison.quantity.capitalize())
        axes.text(0.99, 0.02, "\n".join(short), transform=axes.transAxes, ha="right", fontsize=7)
        _step_axis(axes, phase)
    legend(figure, [(m.label, looks[m.label]) for m in methods if any((d, m) in drawn for d in datasets)])
    yield render(figure, comparison, name, title, rule)


def summed(comparison: Comparison, method: Method) -> Curve:
    """The sum over datasets of the mean over seeds; empty unless the method has every dataset."""
    means = []
    for dataset in comparison.datasets:
        steps, values = stack([run.curve("online") for run in comparison.finished(dataset, method)])
        if not steps:
            return {}
        means.append(dict(zip(steps, values.mean(0), strict=True)))
    steps, values = stack(means)
    return dict(zip(steps, values.sum(0), strict=True))


def _summed(comparison: Comparison, methods: Sequence[Method], looks: Looks) -> Iterator[Picture]:
    datasets = comparison.datasets
    sums = {method: curve for method in methods if (curve := summed(comparison, method))}
    if len(datasets) < 2 or not sums:
        return
    figure, (axes,) = panels(1)
    entries = []
    for method, curve in sums.items():
        axes.plot(list(curve), list(curve.values()), markevery=max(1, len(curve) // 5), **looks[method.label])
        n, expected = sum(len(comparison.finished(d, method)) for d in datasets), len(comparison.seeds)
        short = f" {count(n, expected * len(datasets))}" if n < expected * len(datasets) else ""
        entries.append((method.label + short, looks[method.label]))
    axes.set_ylabel(f"Sum of {comparison.quantity}s, {len(datasets)} datasets")
    _step_axis(axes, "online")
    legend(figure, entries)
    rule = "The sum over datasets of the mean over finished seeds, for the methods that have every dataset."
    yield render(figure, comparison, "summed", "Summed learning curve", rule)


def _intervals(comparison: Comparison, table: Table, looks: Looks) -> Picture:
    figure, grid = panels(2, height=0.6 + 0.32 * len(table.rows))
    for axes, statistic in zip(grid, ("Mean", "IQM"), strict=True):
        records = [record for record in table.records if record["statistic"] == statistic]
        for y, record in enumerate(records):
            look = looks[record["method"]]
            if record["low"] is not None:
                axes.hlines(y, record["low"], record["high"], color=look["color"], lw=8, alpha=0.45)
            axes.plot(record["value"], y, **look, markersize=6)
        labels = [f"{textwrap.fill(r['method'], 34)} ({count(r['n'], r['expected'])})" for r in records]
        axes.set_yticks(range(len(records)), labels if axes is grid[0] else [""] * len(records))
        axes.set(title=statistic, xlabel=f"Final {comparison.quantity}", ylim=(len(records) - 0.5, -0.5))
        axes.grid(visible=False, axis="y")
    rule = table.rule.replace("In brackets,", "A bar is")
    return render(figure, comparison, "intervals", "Intervals of the mean and IQM", rule)


def _traces(comparison: Comparison, method: Method, name: str) -> Iterator[Picture]:
    runs = {dataset: comparison.finished(dataset, method) for dataset in comparison.datasets}
    logged = {key for seeds in runs.values() for run in seeds for _, key in run.curves} - {EVALUATION}
    lines = {
        ((phase, key), dataset): stacked
        for phase in _STEPS
        for key in in_panel_order(logged)
        for dataset in comparison.datasets
        if (stacked := stack([run.curve(phase, key) for run in runs[dataset]]))[0]
    }
    if not lines:
        return
    keys = list(dict.fromkeys(key for key, _ in lines))
    shades = colormaps["viridis"](np.linspace(0, 0.75, len(comparison.datasets)))
    looks = {
        dataset: {"color": shade, "linestyle": ["-", *DASHES[:2]][i % 3], "lw": 1.1}
        for i, (dataset, shade) in enumerate(zip(comparison.datasets, shades, strict=True))
    }
    figure, grid = panels(len(keys), height=2.2)
    for (key, dataset), (steps, values) in lines.items():
        grid[keys.index(key)].plot(
            steps, values.mean(0), marker="." if len(steps) == 1 else "", **looks[dataset]
        )
    for axes, (phase, metric) in zip(grid, keys, strict=True):
        axes.set_title(TRACE_TITLES.get(metric, printable(metric)))
        _step_axis(axes, phase)
    seeds = {dataset: len(values) for (_, dataset), (_, values) in lines.items()}
    legend(figure, [(f"{d} ({count(n, len(comparison.seeds))})", looks[d]) for d, n in seeds.items()])
    rule = "One line for each dataset: the mean over its finished seeds."
    yield render(figure, comparison, name, f"Traces of {method.label}", rule)
