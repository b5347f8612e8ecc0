import shutil

import numpy as np
import pytest

from o2o.report import embedding, figures, style
from o2o.report.compact import write_compact
from o2o.report.comparisons import compare
from o2o.report.discovery import find_runs
from o2o.report.tables import tables
from tests.report.synthetic import write_run


@pytest.fixture
def draw(runs, monkeypatch):
    """The figures of the runs written so far, by name and not yet rendered."""

    def draw():
        drawn = {}

        def keep(figure, comparison, name, title, rule):
            drawn[name] = figure
            return style.Picture(name, title, rule, b"", b"", 0)

        monkeypatch.setattr(figures, "render", keep)
        (comparison,) = compare(find_runs([runs])[0])
        figures.figures(comparison, tables(comparison, 100, False), style.looks([comparison]))
        return drawn

    return draw


def heights(axes):
    return [list(line.get_ydata()) for line in axes.lines]


def test_a_curve_is_the_mean_of_finished_seeds_inside_their_range(runs, draw):
    write_run(runs, (10, 20, 60), seed=0)
    write_run(runs, (30, 0, 40), seed=1, extra=[{"phase": "online", "step": 50, "eval/score": 999}])
    write_run(runs, (5, 5), seed=2, status="running", online={"steps": 200})
    (axes,) = draw()["curves"].axes
    assert heights(axes) == [[20, 10, 50], [5, 5]]
    band = {tuple(point) for point in axes.collections[0].get_paths()[0].vertices}
    assert band == {(0, 10), (0, 30), (100, 0), (100, 20), (200, 40), (200, 60)}
    assert [text.get_text() for text in axes.texts] == ["DRB-TDC n=2/3"]


def test_sum_ablation_and_traces(runs, draw):
    trace = [{"phase": "online", "step": step, "tdc/f": 100 / step} for step in (100, 200)]
    write_run(runs, (1, 2, 3), env="a", extra=trace)
    write_run(runs, (10, 20, 30), env="b")
    write_run(runs, (4, 4, 4), env="b", node={"lr": 1})
    write_run(runs, (7, 8, 9), env="b", ablation="no_drb")
    write_run(runs, (0, 0, 0), env="a", algo="iql")
    drawn = draw()
    assert heights(drawn["summed"].axes[0]) == [[11, 22, 33]]
    (ablation,) = drawn["ablation-drb-tdc-no_drb"].axes
    assert (ablation.get_title(), heights(ablation)) == ("b", [[10, 20, 30], [7, 8, 9]])
    (traces,) = (figure for name, figure in drawn.items() if name.startswith("traces"))
    assert [text.get_text() for text in traces.legends[0].texts] == ["a (n=1)"]
    assert [(axes.get_title(), heights(axes)) for axes in traces.axes] == [
        ("Constraint weight f", [[1, 0.5]])
    ]


@pytest.mark.parametrize("compact", [False, True])
def test_any_method_has_traces_in_either_phase(runs, draw, compact):
    common = {"train/offline_share": 0.5, "train/q": 7, "time/steps_per_second": 9, "eval/other": 1}
    rows = [{"phase": "offline", "step": step, "mine/gap": step / 100} for step in (500, 1000)]
    rows += [{"phase": "online", "step": s, "mine/gap": -s, "=odd/name": 3, **common} for s in (100, 200)]
    folders = [
        write_run(runs, algo="mine", extra=rows),
        write_run(runs, algo="plain", extra=[{"phase": "online", "step": 100, **common}]),
    ]
    if compact:
        write_compact(find_runs([runs])[0], runs)
        assert (runs / "curves.csv").read_text().splitlines()[0].endswith(",'=odd/name,mine/gap")
        for folder in folders:
            shutil.rmtree(folder)
    drawn = draw()
    assert [name for name in drawn if name.startswith("traces")] == ["traces-mine"]
    assert [(axes.get_title(), axes.get_xlabel(), heights(axes)) for axes in drawn["traces-mine"].axes] == [
        ("mine/gap", "Offline updates", [[5, 10]]),
        ("Share of offline batches", "Online steps", [[0.5, 0.5]]),
        ("=odd/name", "Online steps", [[3, 3]]),
        ("mine/gap", "Online steps", [[-100, -200]]),
    ]


def test_an_algorithm_has_one_colour_whatever_stands_beside_it(runs):
    write_run(runs, algo="iql", source="d4rl")
    alone = style.looks(compare(find_runs([runs])[0]))
    for chosen in ({"algo": "awac"}, {"algo": "iql"}, {"algo": "mine"}, {"algo": "iql", "ablation": "x"}):
        write_run(runs, **chosen)
    together = style.looks(compare(find_runs([runs])[0]))
    assert together["IQL"] == alone["IQL"]
    assert len({look["color"] for look in together.values()}) == 4


def test_an_ablation_has_one_colour_whatever_stands_beside_it(runs):
    write_run(runs, ablation="no_tdc")
    alone = style.looks(compare(find_runs([runs])[0]))
    write_run(runs, ablation="no_drb")
    write_run(runs, algo="awac", ablation="x")
    together = style.looks(compare(find_runs([runs])[0]))
    assert together["DRB-TDC (no_tdc)"] == alone["DRB-TDC (no_tdc)"]
    assert len({look["color"] for look in together.values()}) == 3


def test_offline_only_runs_lead_with_their_curves_and_one_seed_draws_no_interval(runs, monkeypatch):
    monkeypatch.setattr(figures, "render", lambda *given: style.Picture(*given[2:], b"", b"", 0))
    for seed, expected in enumerate([["offline-curves"], ["offline-curves", "intervals"]]):
        write_run(runs, (40 + seed,), seed=seed, extra=[{"phase": "offline", "step": 500, "eval/score": 9}])
        (comparison,) = compare(find_runs([runs])[0])
        drawn = figures.figures(comparison, tables(comparison, 100, False), style.looks([comparison]))
        assert [picture.name for picture in drawn] == expected


def test_tsne_keeps_two_distant_clouds_apart():
    pytest.importorskip("sklearn")
    near, far = np.random.default_rng(0).normal(size=(2, 40, 5))
    offline, online = embedding.embed(near, far + 10)
    gap = np.linalg.norm(offline.mean(0) - online.mean(0))
    assert gap > 2 * max(offline.std(0).max(), online.std(0).max())


def test_pickled_states_are_not_loaded(runs, capsys):
    states = np.array([[1, 2]] * 9, dtype=object)
    np.savez(write_run(runs) / "states.npz", offline=states, online=states)
    assert list(embedding.tsne(compare(find_runs([runs])[0])[0])) == []
    assert "No t-SNE" in capsys.readouterr().err
