"""`--from-run`, and the other flags that are o2o's own."""

import math
import shutil
from pathlib import Path

import gymnasium
import pytest
import yaml
from gymnasium.envs.classic_control import PendulumEnv

import o2o
from tests.sweep.commands import SWING, call, results
from tests.training import quick, tiny


def printed(capsys, *arguments):
    capsys.readouterr()
    assert call(*map(str, arguments), "--cfg", "job") == 0
    return yaml.safe_load(capsys.readouterr().out)


def test_a_run_is_repeated_with_further_overrides(tmp_path, capsys):
    more = ("ablation=no_tdc", "algo.online.tau=0.1")
    (first,) = quick.train(tmp_path, *more, algo="drb_tdc")
    (other,) = quick.train(tmp_path, *more, "seed=7", algo="drb_tdc", out="direct")
    assert call("--from-run", str(first.folder / "config.yaml"), "seed=7") == 0
    tiny.assert_same_state(first.folder.with_name(other.folder.name), other.folder)

    changed = printed(capsys, "--from-run", first.folder, "algo.offline.discount=0.5", "algo.offline.tau=0.2")
    assert [changed["algo"]["online"][key] for key in ("discount", "tau", "f_start")] == [0.5, 0.1, 0]
    elsewhere = printed(capsys, "--from-run", first.folder, "data=replica")
    assert (elsewhere["data"]["path"], elsewhere["batch_size"]) == (None, 8)


class Taking(PendulumEnv):
    given = None

    def __init__(self, **given):
        super().__init__()
        Taking.given = given


gymnasium.register("Taking-v0", Taking)
TAKING = "env.id=Taking-v0"


@pytest.mark.slow
def test_what_json_lacks_names_a_run_and_is_repeated(tmp_path):
    for typed, meant in [
        ("inf", math.inf),
        ("-inf", -math.inf),
        ("null", None),
        ("{1: 2, a: 3}", {1: 2, "a": 3}),
    ]:
        (result,) = quick.train(tmp_path, TAKING, f"env.kwargs.limit={typed}")
        Taking.given = None
        assert call("--from-run", str(result.folder), "seed=1") == 0
        assert Taking.given == {"limit": meant}
    assert len(list(tmp_path.glob("runs/*_seed*"))) == 8


def test_what_chose_its_hyperparameters_cannot_change(tmp_path, capsys):
    (first,) = quick.train(tmp_path, "ablation=no_tdc", algo="drb_tdc")
    assert call("--from-run", str(first.folder), "ablation=no_tdc") == 0
    for override in (
        *("ablation=none", "algo=iql", "algo/sampler=prioritized", "+algo/online=td3", "~algo/offline"),
        *("suite=antmaze", "env=hopper-medium", "experiment=umaze"),
    ):
        assert call("--from-run", str(first.folder), override, "--cfg", "job") == 1
        assert f"cannot change {override.lstrip('+~').partition('=')[0]}:" in capsys.readouterr().err


def test_a_relative_name_must_mean_the_same_file(tmp_path, monkeypatch, capsys):
    Path("gains.json").write_text("1")
    (first,) = quick.train(tmp_path, TAKING, "env.kwargs.file=gains.json")
    assert call("--from-run", str(first.folder)) == 0
    Path("other").mkdir()
    monkeypatch.chdir("other")
    Path("gains.json").write_text("7")
    assert call("--from-run", str(first.folder), "seed=1") == 1
    assert "gains.json is not the file that the run read" in capsys.readouterr().err
    assert call("--from-run", str(first.folder), "seed=1", "env.kwargs.file=gains.json") == 0


def test_a_colleagues_run_is_data(tmp_path, capsys):
    assert call(*SWING) == 0
    (folder,) = results()
    config = yaml.safe_load((folder / "config.yaml").read_text())
    config["wandb"]["tags"] = ["${oc.env:HOME}", "\\${a}"]
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert printed(capsys, "--from-run", folder)["wandb"]["tags"] == config["wandb"]["tags"]

    Path("planted.py").write_text("open('imported', 'w').close()")
    config["algo"]["online"]["_target_"] = "planted.Agent"
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert call("--from-run", str(folder)) == 1
    assert (
        "add algo.online._target_=planted.Agent" in capsys.readouterr().err and not Path("imported").exists()
    )

    shutil.rmtree(folder)
    assert call("--from-run", str(folder)) == 1


@pytest.mark.parametrize("override", ["hydra.run.dir=elsewhere", "hydra.sweep.dir=elsewhere"])
def test_hydras_own_folders_are_refused(override, capsys):
    assert call(*SWING, override) == 1
    assert "Write out=elsewhere" in capsys.readouterr().err and not list(Path().glob("[er]*"))


def test_the_version_is_printed(capsys):
    assert call("--version") == 0
    assert capsys.readouterr().out == f"o2o {o2o.__version__}\n"
