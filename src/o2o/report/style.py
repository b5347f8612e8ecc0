"""One look for every figure, and one colour for each algorithm."""

import io
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from o2o.report.comparisons import Comparison
from o2o.report.labels import ABLATION_LOOKS, ALGORITHM_LOOKS

_SPARE = ["#AA4499", "#555555", "#117733", "#DDAA33", "#6699CC"]
DASHES = ["--", "-.", ":"]
_SETTINGS = {
    "text.parse_math": False,  # or a dollar sign in a name would start a formula
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3
}

Looks = dict[str, dict[str, Any]]  # arguments of `plot`, by method label


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    rule: str
    png: bytes
    pdf: bytes
    width: int  # on a page, in CSS pixels


def house_style() -> AbstractContextManager[Any]:
    return matplotlib.style.context(_SETTINGS, after_reset=True)


def looks(comparisons: Iterable[Comparison]) -> Looks:
    """An algorithm and the paper's ablations keep their colours. Further variants take spare ones, dashed."""
    chosen: Looks = {}
    spare = zip(cycle(_SPARE), cycle(DASHES), cycle("8H1234x"))
    for comparison in comparisons:
        taken = set()
        by_size = sorted(comparison.methods, key=comparison.size, reverse=True)
        for method in sorted(by_size, key=lambda method: method.label not in chosen):
            if method.label not in chosen:
                colour, marker = ALGORITHM_LOOKS.get(method.algo, ("", ""))
                dashes = "-"
                if method.ablation != "none":
                    colour, dashes, marker = ABLATION_LOOKS.get((method.algo, method.ablation), ("", "", ""))
                if not colour or colour in taken:
                    colour, dashes, marker = next(spare)
                chosen[method.label] = {"color": colour, "linestyle": dashes, "marker": marker}
            taken.add(chosen[method.label]["color"])
    return chosen


def panels(count: int, height: float | None = None) -> tuple[Figure, list[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    height = height or (3.2 if count == 1 else 2.5)
    figure = Figure(figsize=(max(6.0, 3.3 * columns), height * rows + 0.7), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def legend(figure: Figure, entries: Sequence[tuple[str, dict[str, Any]]]) -> None:
    letters_across = figure.get_figwidth() * 13
    columns = int(letters_across // (max(len(label) for label, _ in entries) + 8))
    handles = [Line2D([], [], **look) for _, look in entries]
    labels = [label for label, _ in entries]
    figure.legend(handles, labels, loc="outside lower center", ncols=max(1, columns), handlelength=2.8)


def render(figure: Figure, comparison: Comparison, name: str, title: str, rule: str) -> Picture:
    # A figure may be copied without its caption, so its title names the data and the budget.
    figure.suptitle(comparison.title, fontsize=8, color="#555555")
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=150)
    figure.set_layout_engine("none")  # laying out is half the cost of a figure
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, title, rule, png.getvalue(), pdf.getvalue(), round(100 * figure.get_figwidth()))
