import re
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path

from o2o.data import d4rl, replica
from o2o.data.minari import datasets
from o2o.sweep import launching
from o2o.sweep.expanding import parse, values_of
from o2o.system.files import CONF, cache_root
from o2o.training import trainer
from tests.data.datasets import minari_dataset
from tests.sweep.commands import QUIET, SWING, WEARING, call, results, statuses


@pytest.mark.slow
def test_table_4_is_180_runs_from_135_pretrainings_and_is_not_trained_twice(groups, capsys):
    tiny = [*QUIET, "data=replica", "data.rows=300", "algo.offline.hidden=[8]", "env.max_episode_steps=3"]
    tiny += ["offline.steps=2", "online.steps=2", "online.warmup=1", "hydra.sweeper.max_members=30"]
    assert call("-m", "algo=awac,iql,pex,drb_tdc", "env=glob(*medium*)", "seed=0,1,2,3,4", *tiny) == 0
    assert sorted(map(len, groups)) == [15] * 4 + [30] * 4
    assert statuses() == ["finished"] * 180
    assert len({(r["algo"], r["env"], r["seed"]) for r in results().values()}) == 180
    assert len(list((cache_root() / "pretrained").glob("*.safetensors"))) == 135
    table = capsys.readouterr().out
    assert table.count("n=5/5") == 36

    assert call("-m", "experiment=table4", "algo=pex", *tiny) == 0
    again = capsys.readouterr()
    assert len(groups) == 8 and "45 finished, 0 to train" in again.err
    rows, again_rows = (
        [line.split() for line in text.splitlines() if "pex" in line] for text in (table, again.out)
    )
    assert sorted(again_rows) == sorted(rows)
    stored = yaml.safe_load((CONF / "experiment/table4.yaml").read_text())["hydra"]["sweeper"]["params"]
    assert stored["algo"] == "awac,iql,pex,drb_tdc"


@pytest.mark.slow
def test_a_dry_run_sums_up_runs_and_data_and_touches_nothing(groups, capsys):
    assert call(*SWING, "seed=1") == 0
    (done,) = results()
    capsys.readouterr()
    assert call(*SWING, "seed=range(4)", "hydra.sweeper.max_members=2", "--dry-run") == 0
    plan = capsys.readouterr().out
    assert plan.splitlines() == [
        "td3: 4 runs on Pendulum-v1, seed 0,1,2,3 (1 finished)",
        f"Folder: {Path('runs').absolute()}",
        "4 runs: 1 finished, 3 to train in 2 groups.",
    ]

    assert call("experiment=ablations", "--dry-run") == 0
    plan = capsys.readouterr().out
    assert "30 runs: 0 finished, 30 to train" in plan and "D4RL walker2d-medium-replay (not cached" in plan
    assert len(plan.splitlines()) < 10
    assert len(groups) == 1 and list(Path("runs").iterdir()) == [done]


@pytest.mark.slow
def test_experiments_can_be_swept_and_narrowed(capsys):
    assert call("experiment=small,quick", "env=hopper-medium-v2", "--dry-run") == 0
    assert "\n13 runs" in capsys.readouterr().out
    assert call("experiment=small", "algo=iql", "seed=7,7", "--dry-run") == 0
    assert "\n3 runs" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("name", "runs"), [("plus", 27), ("plus_ablations", 24)])
def test_an_experiment_built_on_another_replaces_its_grid(capsys, name, runs):
    assert call(f"experiment={name}", "--dry-run") == 0
    plan = capsys.readouterr().out
    assert f"{runs} runs: 0 finished" in plan and "iql" not in plan


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("env=glob(*dog*)", "env=glob(*dog*) matches nothing"),
        ("seed=range(0)", "matches nothing"),
        ("seed=range(1000000000)", "more than 10,000 runs"),
        ("env=[hopper-medium,walker2d-medium]", "a run has one env"),
        ("algo=td3,iqll", "There is no algo=iqll"),
        ("batch_size=8,0", "In the job batch_size=0: Bad value batch_size=0"),
        ("algo.online.tau=0.1,-1", "algo.online.tau=-1"),
        ("+algo.online.taw=0.1,0.2", "Did you mean algo.online.tau?"),
        ("env.id=Pendulum-v1,CartPole-v1", "Discrete actions"),
        ("online.steps=4,8", "online.steps=4 and online.steps=8 are one run"),
        ("algo.online.tau=interval(0,1)", "add tune=optuna"),
        ("hydra.sweeper.max_members=0", "hydra.sweeper.max_members=0"),
        ("device=cpu,cuda:99 out=${device}", "device=cuda:99 is not there"),
        ("out=/dev/null/runs", "Cannot write /dev/null/runs"),
        ("hydra.sweeper.devices=[cpu]", "goes with launcher=gpus"),
    ],
)
def test_one_bad_job_stops_the_sweep_before_any_starts(arguments, message, groups, capsys):
    assert call(*SWING, "-m", *arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not groups and not list(Path().iterdir())


def test_a_finished_sweep_notices_that_its_file_has_changed(capsys):
    rows = {"observations": np.eye(3), "next_observations": np.eye(3), "actions": np.zeros((3, 1))}
    sweep = ["-m", *SWING, "algo=awac", "offline.steps=2", "algo.offline.hidden=[8]", "seed=0,1"]
    for last_reward, code in ((2, 0), (2, 0), (5, 1)):
        np.savez("mine.npz", **rows, rewards=[0, 1, last_reward], terminals=[False, False, True])
        assert (
            call(*sweep, "data=file", "data.path=mine.npz", "data.accept=[ends,order,successors,task]")
            == code
        )
    assert "The data has changed" in capsys.readouterr().err


@pytest.mark.slow
def test_a_sweep_refuses_the_runs_of_edited_code_and_reruns_them_once(groups, monkeypatch, capsys):
    def command(*more):
        sys.modules.pop("edited", None)  # as a new process would import it anew
        return call("-m", "--config-dir", ".", *SWING, "algo.online._target_=edited.Mine", "seed=0,1", *more)

    monkeypatch.syspath_prepend(".")
    Path("edited.py").write_text("from o2o.agents import TD3\nclass Mine(TD3): pass\n")
    assert command() == 0
    Path("edited.py").write_text("from o2o.agents import TD3\nclass Mine(TD3): changed = True\n")
    assert command() == 1 and "edited.py" in capsys.readouterr().err
    assert command("rerun=true", "--dry-run") == 0 and "(2 to train again)" in capsys.readouterr().out
    assert command("rerun=true") == 0 and len(groups) == 2
    assert not any(run.rerun for run in groups[1]) and len(list(Path("runs/.replaced").iterdir())) == 2


def test_a_job_whose_code_was_edited_after_the_command_does_not_train(groups, monkeypatch, capsys):
    launch = launching.launch

    def after_an_edit(*arguments):
        Path("queued.py").write_text("from o2o.agents import TD3\nclass Mine(TD3): changed = True\n")
        del sys.modules["queued"]  # a cluster's job is a new process
        return launch(*arguments)

    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(launching, "launch", after_an_edit)
    Path("queued.py").write_text("from o2o.agents import TD3\nclass Mine(TD3): pass\n")
    assert call("-m", *SWING, "algo.online._target_=queued.Mine", "seed=0,1") == 1 and not groups
    assert "Edited since the sweep began: queued.py" in capsys.readouterr().err


OFFLINE = ["-m", *QUIET, "algo=awac", "algo.offline.hidden=[8]", "offline.steps=2", "online.steps=0"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["d4rl", "auto", "replica"])
def test_finished_runs_are_not_joined_by_runs_on_other_bytes(source, groups, capsys):
    sweep = [*OFFLINE, "env.max_episode_steps=3", f"data={source}"]
    path = replica.ensure("hopper-medium", 50)
    if source == "replica":
        sweep.append("data.rows=50")
    else:
        d4rl.users_path("hopper-medium").parent.mkdir()
        path = shutil.copy(path, d4rl.users_path("hopper-medium"))
        with h5py.File(path, "a") as file:
            file.attrs.clear()
    assert call(*sweep) == call(*sweep) == 0
    with h5py.File(path, "a") as file:
        file["rewards"][0] += 1
    assert call(*sweep, "seed=0,1") == 1
    assert "The data has changed" in capsys.readouterr().err and len(groups) == 1


@pytest.mark.slow
def test_a_minari_dataset_is_checked_once_downloaded_and_a_dry_run_downloads_nothing(
    monkeypatch, groups, capsys
):
    def download(name):
        if not datasets.is_local(name):
            minari_dataset(name, gymnasium.make("Pendulum-v1", max_episode_steps=4))

    monkeypatch.setattr(datasets, "fetch", download)
    sweep = [*OFFLINE, "data=minari", "data.id=test/swing-v0"]
    assert call(*sweep, "--dry-run") == 0
    assert "not cached" in capsys.readouterr().out and not datasets.local_ids()
    assert call(*sweep) == 0
    assert "simulator" not in capsys.readouterr().err and groups[0][0].env.id == "Pendulum-v1"

    other = ["data.id=test/other-v0", "env=custom", "env.id=MountainCarContinuous-v0"]
    assert call(*sweep, *other) == 1 and len(groups) == 1


@pytest.mark.slow
def test_each_failure_is_in_its_folder_at_once_and_in_the_summary(monkeypatch, capsys):
    tracebacks_before, train = [], trainer.train_group

    def watched(members):
        tracebacks_before.append(len(list(Path("runs").glob("*/traceback.txt"))))
        return train(members)

    monkeypatch.setattr(trainer, "train_group", watched)
    assert call("-m", *WEARING, "env.kwargs.fault=raises,exits,none") == 1
    assert tracebacks_before == [0, 1, 2] and statuses() == ["failed", "failed", "finished"]
    out, err = capsys.readouterr()
    failed = [folder for folder, result in results().items() if result["status"] == "failed"]
    for cause in ("the counter broke", "exit"):
        (folder,) = (folder for folder in failed if cause in results()[folder]["error"])
        assert cause in (folder / "traceback.txt").read_text()
        assert re.search(f"Failed: .*{folder.name}: .*{cause}", err)
    assert "Group 3 of 3: td3 env.kwargs.fault=none, toy seed 0" in err
    assert re.search(r"fault=none .* n=1/1 .* 6\.00 \(return\)", out) and out.count("n=0/1") == 2
    assert err.endswith("Error: 2 of 3 runs did not finish.\n")


@pytest.mark.slow
def test_a_member_that_raises_does_not_take_its_group_with_it(monkeypatch, capsys):
    train = trainer.train_group
    monkeypatch.setattr(
        trainer, "train_group", lambda runs: 1 / all(r.settings.seed != 1 for r in runs) and train(runs)
    )
    assert call("-m", *SWING, "seed=0,1,2") == 1
    assert [(r["seed"], r["status"]) for r in results().values()] == [(0, "finished"), (2, "finished")]
    out, err = capsys.readouterr()
    assert "n=2/3" in out and "seed1: ZeroDivisionError" in err


def test_a_task_that_exits_before_training_fails_the_command(capsys):
    assert call("-m", *WEARING, "env.kwargs.fault=exits-at-once") == 1 and "exit" in capsys.readouterr().err


def test_a_glob_takes_antmaze_only_where_it_asks_for_it():
    loader = ConfigLoaderImpl(create_config_search_path(str(CONF)))
    for pattern, count in {"*medium*": 9, "ant*medium*": 2, "[*medium*,*umaze*]": 11}.items():
        assert len(values_of(loader, parse(loader, [f"env=glob({pattern})"])["env"])) == count


OTHER_APPLICATION = """
import sys, hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig

@hydra.main(version_base="1.3")
def main(config):
    sweeper = HydraConfig.get().sweeper._target_.split(".")[-1]
    loaded = {"hydra_plugins.o2o_sweeper", "o2o", "torch"} & set(sys.modules)
    print("job", config.seed, sweeper, *loaded, *ConfigStore.instance().list("hydra/sweeper"))

main()
"""


def test_other_hydra_applications_are_left_alone():
    Path("other.py").write_text(OTHER_APPLICATION)
    output = subprocess.check_output([sys.executable, "other.py", "-m", "+seed=0,1"], text=True)
    jobs = [line for line in output.splitlines() if line.startswith("job")]
    assert jobs == [f"job {seed} BasicSweeper hydra_plugins.o2o_sweeper basic.yaml" for seed in (0, 1)]
