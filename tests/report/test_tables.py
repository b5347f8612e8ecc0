"""What is averaged with what, and what the cells then say."""

import json
import shutil
from itertools import product

import pytest
import yaml

from o2o.report.compare.captions import details
from o2o.report.compare.pooling import compare, without_repeats
from o2o.report.compare.published import unpublished
from o2o.report.load.compact import write_compact
from o2o.report.load.discovery import find_runs
from o2o.report.tables.formats import as_latex, caption, plain
from o2o.report.tables.selection import tables
from tests.report.synthetic import write_run


def comparisons(runs, seeds=()):
    return compare(without_repeats(find_runs([runs])[0])[0], seeds)


def table_of(comparison, name="final", published=False):
    return next(table for table in tables(comparison, 100, 10, published) if table.name == name)


def cells(comparison, name="final", published=False):
    """{(row, column): text}, with a star for bold."""
    table = table_of(comparison, name, published)
    return {
        (row[0].text, column): "*" * cell.bold + plain(cell)
        for row in table.rows + table.totals
        for column, cell in zip(table.header[1:], row[1:], strict=True)
    }


def test_final_is_the_last_evaluation_and_a_crashed_seed_shows(runs):
    for seed in range(4):
        write_run(runs, curve=(10, 90, 20), seed=seed)
    write_run(runs, curve=(10, 90, 99), seed=4, status="failed", sha=None)
    (comparison,) = comparisons(runs)
    assert cells(comparison) == {("hopper-medium", "DRB-TDC"): "20.0 ± 0.0 (n=4/5)"}
    said = caption(table_of(comparison), comparison)
    for fact in (
        "last evaluation",
        "sd over seeds; n counts finished runs",
        "not D4RL",
        "1,000 offline",
        "200 online",
    ):
        assert fact in said


def test_one_seed_is_called_one_seed_where_a_total_has_two_runs(runs):
    for env in ("a", "b"):
        write_run(runs, env=env, curve=(10, 90, 20))
    (comparison,) = comparisons(runs)
    assert cells(comparison)["Mean", "DRB-TDC"] == "20.0 (n=2)"
    assert "one seed; n counts finished runs" in caption(table_of(comparison), comparison)


def test_means_spreads_totals_and_bold_by_hand(runs):
    curves = {
        ("iql", "a"): [(10, 10, 10), (10, 10, 30)],
        ("iql", "b"): [(10, 8, 50), (10, 10, 50)],
        ("pex", "a"): [(10, 0, 40)],
        ("pex", "b"): [(10, 4, 0), (10, 6, 10)],
        ("awac", "b"): [(10, 0, 1), (10, 0, 1)],
    }
    for (algo, env), seeds in curves.items():
        for seed, curve in enumerate(seeds):
            write_run(runs, curve, algo=algo, env=env, seed=seed)
    (comparison,) = comparisons(runs)
    final = cells(comparison)
    assert [final["a", m] for m in ("AWAC", "IQL", "PEX")] == ["–", "20.0 ± 14.1 (n=2)", "*40.0 (n=1/2)"]
    assert [final["Total", m] for m in ("AWAC", "IQL", "PEX")] == ["–", "*70.0 (n=4)", "45.0 (n=3/4)"]
    assert final["Mean", "IQL"] == "*35.0 (n=4)"
    assert cells(comparison, "improvement")["b", "PEX"] == "-5.0 ± 7.1 (n=2)"
    assert cells(comparison, "dip")["b", "IQL"] == "*1.0 ± 1.4 (n=2)"
    aggregates = table_of(comparison, "aggregates")
    assert [row[0].text for row in aggregates.rows] == ["IQL", "PEX"]
    assert "AWAC" in aggregates.rule
    chances = {
        (r["x"], r["y"]): (r["value"], r["datasets"]) for r in table_of(comparison, "probability").records
    }
    assert chances == {("PEX", "IQL"): (0.5, 2), ("PEX", "AWAC"): (0.5, 1), ("IQL", "AWAC"): (1, 1)}


def test_the_probability_of_improvement_shows_a_missing_seed(runs):
    for algo, seed in (("iql", 0), ("iql", 1), ("pex", 0)):
        write_run(runs, algo=algo, seed=seed)
    (row,) = table_of(comparisons(runs)[0], "probability").rows
    assert [cell.text for cell in row] == ["PEX", "IQL", "0.50 [0.05, 0.95]", "1", "n=1/2", "n=2"]


def test_offline_only_runs_get_one_score_table_and_offline_published_scores(runs):
    write_run(runs, (40,), algo="iql")
    (comparison,) = comparisons(runs)
    assert [table.name for table in tables(comparison, 100, 10, True)] == ["final", "aggregates", "profile"]
    assert cells(comparison, published=True)["hopper-medium", "IQL (published)"] == "67.5 ± 3.8"
    assert "CORL" in table_of(comparison, published=True).rule


def test_the_caption_gives_away_small_data_and_a_changed_task(runs):
    folder = write_run(runs, source="d4rl")
    assert "Task settings" not in comparisons(runs)[0].protocol
    config, result = (yaml.safe_load((folder / name).read_text()) for name in ("config.yaml", "result.json"))
    config["env"] |= {"max_episode_steps": 20, "kwargs": {"healthy_reward": 9}}
    result["data"]["rows"] = 1500
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "result.json").write_text(json.dumps(result))
    (comparison,) = comparisons(runs)
    said = caption(table_of(comparison, published=True), comparison)
    assert "Rows per dataset: 1,500. Task settings: kwargs.healthy_reward=9, max_episode_steps=20." in said
    assert "other task settings" in said


def test_a_seed_that_no_run_has_shows_when_it_is_expected(runs):
    write_run(runs)
    assert cells(comparisons(runs, seeds=[0, 1, 2])[0]) == {("hopper-medium", "DRB-TDC"): "20.0 (n=1/3)"}


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"source": "minari"}, "Minari data (not D4RL v2)"),
        ({"source": "replica"}, "Replica data (not D4RL)"),
        ({"offline": {"steps": 7}}, "7 offline updates"),
        ({"online": {"steps": 100}}, "100 online steps"),
        ({"scored": False}, "Final raw return"),
    ],
)
def test_other_sources_budgets_and_units_get_their_own_table(runs, other, words):
    write_run(runs, source="d4rl")
    write_run(runs, **{"source": "d4rl", "seed": 1, **other})
    both = comparisons(runs)
    assert sorted(comparison.seeds for comparison in both) == [[0], [1]]
    assert len({comparison.slug for comparison in both}) == 2
    assert [c.seeds for c in both if words in caption(table_of(c), c)] == [[1]]


def test_raw_returns_of_two_tasks_are_never_summed(runs):
    for env in ("a b", "A-b"):
        write_run(runs, env=env, scored=False)
    first, second = comparisons(runs)
    assert first.slug.lower() != second.slug.lower()
    assert cells(first) == {("A-b", "DRB-TDC"): "200.0 (n=1)"}


def test_other_settings_get_their_own_column_and_other_data_its_own_row(runs):
    write_run(runs, (0, 1), seed=0)
    write_run(runs, (0, 3), seed=1, device="cuda", log={"every": 5})
    write_run(runs, (0, 50), seed=0, node={"lr": 0.01})
    write_run(runs, (0, 70), seed=2, sha="cd" * 32)
    (comparison,) = comparisons(runs)
    assert cells(comparison).items() >= {
        (("hopper-medium [sha256=abababab]", "DRB-TDC [online.lr=0.0003]"), "2.0 ± 1.4 (n=2/3)"),
        (("hopper-medium [sha256=abababab]", "DRB-TDC [online.lr=0.01]"), "*50.0 (n=1/3)"),
        (("hopper-medium [sha256=cdcdcdcd]", "DRB-TDC [online.lr=0.0003]"), "70.0 (n=1/3)"),
    }


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ((1, "1"), ["1", '"1"']),
        (("a\n", "a\t"), ['"a\\n"', '"a\\t"']),
        (("a" * 99, "b" * 99), ["..." + "a" * 32, "..." + "b" * 32]),
        ((0.123456789, 0.3), ["0.1235", "0.3"]),
        ((0.123456, 0.123457), ["0.123456", "0.123457"]),
    ],
)
def test_settings_that_print_alike_or_at_length_are_still_labelled_by_their_values(runs, values, said):
    for value in values:
        write_run(runs, node={"x": value})
    (comparison,) = comparisons(runs)
    assert {method.label for method in comparison.methods} == {f"DRB-TDC [online.x={text}]" for text in said}


def test_a_label_of_many_settings_keeps_those_that_tell_the_columns_apart(runs):
    for value in (1, 2):
        write_run(runs, node={f"setting_{i}": value for i in range(9)})
    labels = [method.label for method in comparisons(runs)[0].methods]
    assert labels == ["DRB-TDC [online.setting_0=1]", "DRB-TDC [online.setting_0=2]"]


def test_settings_that_are_chosen_by_dataset_share_a_column_and_the_caption_says_so(runs):
    write_run(runs, (0, 1), env="a", node={"beta": 0.1})
    write_run(runs, (0, 3), env="b", node={"beta": 0.5}, eval={"episodes": 100})
    (comparison,) = comparisons(runs)
    assert cells(comparison)["Mean", "DRB-TDC"] == "2.0 (n=2)"
    assert "DRB-TDC differs by dataset in online.beta." in comparison.protocol
    assert "episodes per evaluation: 10 or 100" in comparison.protocol
    assert dict(details(comparison))["DRB-TDC"]["algo.online.beta"] == "a: 0.1; b: 0.5"


def test_named_weights_make_a_column_and_settings_that_change_nothing_do_not(runs):
    write_run(runs, pretrained="/home/me/runs")
    write_run(runs, pretrained="/home/me/runs", seed=1, rerun=True, tensorboard=True)
    write_run(runs, pretrained="/home/you/runs")
    (comparison,) = comparisons(runs)
    assert sorted(cells(comparison).values()) == ["*20.0 (n=1/2)", "*20.0 ± 0.0 (n=2)"]
    assert "/home" not in repr(comparison.records)


def test_the_caption_says_which_policy_was_scored(runs):
    write_run(runs, algo="td7", node={"_target_": "o2o.agents.TD7", "checkpoints": True})
    write_run(runs, algo="drb_tdc_ensemble", node={"evaluate_target": True})
    write_run(runs, algo="plain", node={"_target_": "o2o.agents.TD7", "checkpoints": False})
    write_run(runs, algo="drb_tdc_plus", node={"evaluate_target": True, "judged_episodes": 3})
    said = comparisons(runs)[0].protocol
    assert "TD7 and DRB-TDC+ are scored on a policy checkpoint selected" in said
    assert said.count("checkpoint") == 1
    assert "DRB-TDC ensemble is scored on an average of its recent actors." in said
    assert "plain" not in said


def test_the_caption_says_when_a_method_is_scored_otherwise_on_another_dataset(runs):
    write_run(runs, algo="drb_tdc_plus", env="a", node={"evaluate_target": True, "judged_episodes": 3})
    write_run(runs, algo="drb_tdc_plus", env="b", node={"evaluate_target": True, "judged_episodes": 0})
    said = comparisons(runs)[0].protocol
    assert "its training returns in some runs." in said and "its recent actors in some runs." in said


def test_latex_says_n_once_where_it_is_the_same_throughout(runs):
    for algo, env, seed in product(("iql", "pex"), "ab", range(2)):
        write_run(runs, algo=algo, env=env, seed=seed)
    (comparison,) = comparisons(runs)
    for name, n in (("final", 2), ("aggregates", 4), ("probability", 4)):
        latex = as_latex(table_of(comparison, name), comparison)
        assert (latex.count("n="), f"Throughout, n={n}." in latex) == (1, True)
    assert r"Method & Mean & IQM \\" in as_latex(table_of(comparison, "aggregates"), comparison)
    write_run(runs, algo="iql", env="a", seed=2)
    (comparison,) = comparisons(runs)
    assert as_latex(table_of(comparison), comparison).count("(n=2/3)") == 3


@pytest.mark.parametrize("compact", [False, True])
def test_success_and_regret_by_hand(runs, compact):
    rows = [
        {"phase": "online", "step": 100, "train/success": 1 / 3, "train/episodes": 3, "eval/success": 0.9},
        {"phase": "online", "step": 150, "train/episodes": 0},
        {"phase": "online", "step": 200, "train/success": 1.0, "train/episodes": 5, "eval/success": 0.2},
    ]
    folders = [write_run(runs, extra=rows, result={"final_success": 0.2}), write_run(runs, algo="iql")]
    if compact:
        write_compact(find_runs([runs])[0], runs)
        for folder in folders:
            shutil.rmtree(folder)
    (comparison,) = comparisons(runs)
    assert list(cells(comparison, "success").values()) == ["–", "0.20 (n=1)"]
    assert [record["mean"] for record in table_of(comparison, "regret").records] == [None, 2 / 8]
    assert (
        comparison.runs("hopper-medium", comparison.methods[1])[0].curve("online", "eval/success")[100] == 0.9
    )


def test_baselines_without_pretraining_stand_beside_the_others_and_are_marked(runs):
    write_run(runs)
    write_run(runs, (0, 1, 2), algo="sac", source="none")
    write_run(runs, (0, 1, 3), algo="rlpd", offline={"steps": 0})
    write_run(runs, (0, 1, 4), algo="rlpd", offline={"steps": 0}, source="d4rl")
    d4rl, replica = comparisons(runs)
    assert list(cells(replica).values()) == ["2.0 (n=1)", "3.0 (n=1)", "*20.0 (n=1)"]
    assert list(cells(d4rl).values()) == ["2.0 (n=1)", "*4.0 (n=1)"]
    assert list(cells(replica, "dip").values()) == ["–", "–", "0.0 (n=1)"]
    assert "SAC uses no dataset. RLPD has no offline updates." in replica.protocol


def test_a_copied_run_counts_once(runs):
    copy = shutil.copytree(write_run(runs), runs / "z-backup")
    assert cells(comparisons(runs)[0]) == {("hopper-medium", "DRB-TDC"): "20.0 (n=1)"}
    result = json.loads((copy / "result.json").read_text())
    (copy / "result.json").write_text(json.dumps(result | {"final_score": 99}))
    (kept,), (note,) = without_repeats(find_runs([runs])[0])
    assert kept.record.final == 20
    assert "different scores" in note


def test_published_scores_are_marked_cited_and_never_bold(runs):
    for task in ("halfcheetah", "hopper", "walker2d"):
        for quality in ("medium", "medium-replay", "medium-expert"):
            write_run(runs, env=f"{task}-{quality}")
    (comparison,) = comparisons(runs)
    final = cells(comparison, published=True)
    assert final["hopper-medium", "DRB-TDC (published)"] == "102.5 ± 1.4"
    means = [final["Mean", f"{name} (published)"] for name in ("AWAC", "IQL", "PEX", "DRB-TDC")]
    assert means == ["90.2", "81.8", "81.8", "99.4"]
    assert cells(comparison, "offline", published=True)["hopper-medium", "TD3+BC (published)"] == "60.4 ± 3.5"
    rule = table_of(comparison, published=True).rule
    assert "Yan, Zhu and Liu" in rule
    assert "other data and another budget" in rule
    assert table_of(comparison).header == ["Dataset", "DRB-TDC"]


def test_antmaze_scores_are_published_before_and_after_fine_tuning_with_their_budgets(runs):
    budget = {"offline": {"steps": 10**6}, "online": {"steps": 10**6}}
    for algo in ("cal_ql", "wsrl"):
        write_run(runs, algo=algo, env="antmaze-large-play", source="d4rl", **budget)
    (comparison,) = comparisons(runs)
    before, after = (
        {column: text for (_, column), text in cells(comparison, name, published=True).items()}
        for name in ("offline", "final")
    )
    assert (before["Cal-QL (published)"], after["Cal-QL (published)"]) == ("31.8 ± 8.9", "97.2 ± 1.8")
    assert (before["FQL (published)"], after["FQL (published)"]) == ("66.0 ± 40.0", "84.0 ± 30.0")
    assert {
        "ReBRAC (published, CORL offline-to-online)",
        "ReBRAC (published, paper's Table 6)",
    } < after.keys()
    assert "BC (published)" in before.keys() - after.keys()
    rule = table_of(comparison, published=True).rule
    assert (
        "FQL they are from arXiv 2502.02538, Table 4: D4RL v2, 1,000,000 offline updates, 1,000,000 online"
        in rule
    )
    assert "with 2 critics and 1 update a step" in rule
    assert "not like for like" not in rule
    assert unpublished(comparison) == ["o2o knows no published score of WSRL on these datasets."]


def test_scores_from_scratch_stand_only_beside_our_own_and_at_the_nearest_budget(runs):
    write_run(runs, algo="sac", source="none", online={"steps": 240_000})
    (comparison,) = comparisons(runs)
    final = cells(comparison, published=True)
    assert final["hopper-medium", "SAC (published)"] == "68.8 ± 33.0"
    assert ("hopper-medium", "TD3 (published)") not in final
    assert (
        "v4 tasks, 0 offline updates, 250,000 online steps, 10 seeds"
        in table_of(comparison, published=True).rule
    )
    assert "offline" not in [table.name for table in tables(comparison, 100, 10, True)]
