import re
import signal
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest
from hydra.core.hydra_config import HydraConfig

from o2o import run
from o2o.config import compose
from tests.sweep.commands import ENDLESS, QUIET, SWING, TOY, Command, call, results, statuses, training


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_main_job_ends_with_the_scores_and_their_data(capsys):
    tiny = [*QUIET, "algo.offline.hidden=[8]", "offline.steps=4", "online.steps=4", "online.warmup=2"]
    assert call("experiment=quick", "env=hopper-medium-v2", "data.rows=300", "seed=[3,4]", *tiny) == 0
    out = capsys.readouterr().out
    for r in results().values():
        row = f"drb_tdc hopper-medium replica {r['seed']} {r['offline_score']:.1f} {r['final_score']:.1f}"
        assert row in " ".join(out.split())
    assert re.search(rf"n=2/2 .* {fmean(r['final_score'] for r in results().values()):.1f} ±", out)
    assert "not D4RL scores" in out
    assert {path.name for path in Path().iterdir()} <= {"runs", "o2o_cache"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("+algo.offline.actor_lrr=1", "Did you mean algo.offline.actor_lr?"),
        ("algo.offline.discount=2", "algo.offline.discount=2"),
        ("online.stepz=2", "Did you mean online.steps?"),
        ("env=[hopper-medium,hopper-expert]", "a run has one env"),
        ("seed=0,1", "add -m"),
        ("algo=nope", "There is no algo=nope"),
        ("iql", "Cannot read the argument iql"),
        ("--config-dir absent", "absent' not found"),
        ("--resolve", "--resolve flag"),
    ],
)
def test_a_mistake_is_one_message_before_any_work(arguments, message, capsys):
    assert call(*arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Error: ") and message in line and not list(Path().iterdir())


def test_a_run_that_diverges_fails_the_command(capsys):
    assert call(*SWING, "algo.online.critic_lr=1e30", "online.steps=20") == 1
    assert statuses() == ["failed"] and "1 of 1 runs did not finish" in capsys.readouterr().err


def test_a_fault_in_a_task_keeps_its_traceback():
    with pytest.raises(ValueError, match="the counter broke"):
        call(*TOY, "env.kwargs.raises_at=2", "workers=0")


@pytest.mark.parametrize(("scale", "expected"), [([], 6), (["env.min_return=2", "env.max_return=10"], 50)])
def test_the_job_returns_its_mean_final_score(scale, expected, monkeypatch):
    config = compose.compose([*TOY, "seed=[0,1]", *scale])
    monkeypatch.setattr(HydraConfig.instance(), "cfg", config)  # as Hydra does before it calls a job
    assert run.job(config) == expected


def test_another_sweeper_can_drive_the_job():
    assert call("-m", "hydra/sweeper=basic", *SWING, "seed=[0,1]", "batch_size=4,8") == 0
    assert statuses() == ["finished"] * 4


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [[], ["-m", "batch_size=4,8"]], ids=["run", "sweep"])
def test_a_signal_ends_the_command_with_how_to_resume(arguments):
    with Command(*ENDLESS, *arguments) as command:
        command.wait_until(lambda: training(1))
        command.send_signal(signal.SIGTERM)
        code, output = command.finish()
    assert code == 143 and output.endswith("Stopped by SIGTERM. Repeat the same command to resume.\n")
    assert statuses() == ["interrupted"]


def test_the_package_and_its_entry_import_no_torch():
    code = "import sys, o2o, o2o.run, o2o.sweep.sweeper; o2o.train; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
