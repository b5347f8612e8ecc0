"""The tables under docs/benchmarks are what one command makes from the committed results."""

import pandas as pd
import pytest

import o2o
from experiments.figures import summary
from o2o.config import compose
from o2o.runs.stored_settings import dotted


@pytest.mark.slow
@pytest.mark.parametrize("path", summary.PAGES, ids=lambda path: path.name)
def test_the_committed_tables_are_current(path):
    page = path.read_text(encoding="utf-8")
    emptied = summary.BLOCK.sub(r"<!-- \1 -->\n<!-- end -->", page)
    assert summary.refreshed(emptied) == page, "run python -m experiments.figures.summary"


@pytest.mark.parametrize(
    ("folder", "algo", "overrides"),
    [
        ("plus", "drb_tdc_plus", []),
        *(("comparison", algo, ["offline.steps=200000"]) for algo in summary.TABLE4),
    ],
)
def test_the_headline_runs_have_the_default_recipes(folder, algo, overrides):
    (run,) = compose.members(compose.compose([f"algo={algo}", *overrides]))
    recipe = {key: value for key, value in dotted(run.model_dump()).items() if key.startswith("algo.")}
    recipe |= {"offline_steps": run.offline.steps, "online_steps": run.online.steps}
    recipe |= {"online.warmup": run.online.warmup, "batch_size": run.batch_size}
    reported = o2o.load_results(summary.RESULTS / folder).runs.query("algo == @algo").to_dict("records")
    assert len(reported) >= 6
    for each in reported:
        recorded = {key: list(value) if isinstance(value, tuple) else value for key, value in each.items()}
        assert {key: recorded[key] for key in recipe} == recipe


def test_each_table_is_shown_once():
    shown = [name for path in summary.PAGES for name in summary.BLOCK.findall(path.read_text("utf-8"))]
    assert sorted(shown) == sorted(summary.TABLES)


def test_a_run_is_judged_by_its_last_ten_evaluations_and_its_collapses():
    scores = [60, 34, 35, 100, *[80] * 8, 74]  # 34 and 74 are collapses, and 35 is exactly 25 below the best
    assert summary.judged(pd.Series(scores)) == {"last_ten": 81.4, "collapses": 2, "evaluations": 12}


def test_the_pretrained_score_is_not_among_the_last_ten():
    assert summary.judged(pd.Series({0: 90, 5000: 10, 10000: 20}))["last_ten"] == 15


def runs(*rows):
    columns = ["env", "seed", "last_ten", "collapses"]
    return pd.DataFrame(rows, columns=columns).assign(evaluations=100, run="name")


def test_a_column_has_a_mean_only_when_each_seed_has_every_dataset():
    rows = [("a", 0, 10, 0), ("a", 1, 20, 1), ("b", 0, 30, 0), ("b", 1, 60, 0)]
    assert summary.column(runs(*rows), ["a", "b"])["**Mean**"] == "30.0 ± 14.1 (0.2%)"
    assert list(summary.column(runs(*rows[:3]), ["a", "b"]).index) == ["a", "b"]


def test_two_runs_of_one_seed_are_not_averaged():
    with pytest.raises(SystemExit, match="different settings"):
        summary.column(runs(("a", 0, 10, 0), ("a", 0, 20, 0)), ["a"])
