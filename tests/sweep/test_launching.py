import json
import os
import re
import signal
import time
from pathlib import Path

import joblib
import pytest

from o2o import engine
from o2o.sweep.processes import coordinating
from o2o.system.resources import usable_cores
from tests.sweep.commands import ENDLESS, SWING, TOY, Command, call, results, statuses, training

TWO_JOBS = ["launcher=cores", "hydra.launcher.n_jobs=2"]


def finish(*arguments, **env):
    with Command(*arguments, **env) as command:
        return command.finish()


def returns(out="runs"):
    return {result["seed"]: result["final_return"] for result in results(out).values()}


def cores_used():
    """What each run could use for the simulators of a GPU, whatever OMP_NUM_THREADS says."""
    return [json.loads((folder / "provenance.json").read_text())["cores"] for folder in results()]


def alone(*arguments):
    """The returns of seeds 0 and 1 with no launcher."""
    assert call("-m", *arguments, "seed=0,1", "hydra.sweeper.max_members=1", "out=alone") == 0
    return returns("alone")


@pytest.mark.slow
def test_joblib_gives_the_results_of_one_process():
    code, output = finish(
        *SWING, "seed=0,1", "launcher=gpus", "hydra.sweeper.devices=[cpu,cpu]", "device=cuda"
    )
    assert code == 0 and "Group 2 of 2 on cpu" in output, output
    assert returns() == alone(*SWING)
    assert cores_used() == [max(1, usable_cores(on_gpu=True) // 2)] * 2


@pytest.mark.slow
def test_jobs_import_an_agent_from_the_config_dir():
    Path("mine").mkdir()
    Path("mine/own.py").write_text("from o2o.agents import TD3\nclass Mine(TD3): pass\n")
    mine = ["--config-dir", "mine", "algo.online._target_=own.Mine"]
    code, output = finish(*SWING, "seed=0,1", *TWO_JOBS, *mine)
    assert code == 0 and statuses() == ["finished"] * 2, output


def test_a_process_keeps_a_device_that_no_other_has_and_its_share_of_the_cores(monkeypatch, tmp_path):
    def work(device):
        (tmp_path / device).touch()
        while not all((tmp_path / other).exists() for other in ("cuda:0", "cuda:1")):
            time.sleep(0.01)
        return os.getpid(), device, os.environ["OMP_NUM_THREADS"]

    monkeypatch.delenv("OMP_NUM_THREADS")
    with coordinating(("cuda:0", "cuda:1")) as coordinator:
        parallel = joblib.Parallel(2, batch_size=1, timeout=120, idle_worker_timeout=1)
        seen = set(parallel(joblib.delayed(coordinator.run_job)(job, work) for job in range(9)))
    threads = str(max(1, joblib.cpu_count() // 2))
    assert sorted(entry[1:] for entry in seen) == [("cuda:0", threads), ("cuda:1", threads)]


def test_the_gpu_preset_needs_a_gpu(monkeypatch, capsys):
    monkeypatch.setattr(engine, "gpu_count", lambda: 0)
    assert call(*SWING, "launcher=gpus") == 1
    assert "found no GPU" in capsys.readouterr().err


@pytest.mark.slow
def test_the_others_go_on_when_a_job_kills_its_process():
    code, output = finish(*TOY, *TWO_JOBS, "workers=0", "env.kwargs.exits_at=1,8,9")
    assert code == 1 and output.endswith("Error: 1 of 3 runs did not finish.\n"), output
    assert re.search(r"exits_at=1 .* n=0/1", output) and output.count("n=1/1") == 2


@pytest.mark.slow
def test_ctrl_c_checkpoints_every_job_and_starts_no_other():
    with Command(*ENDLESS, *TWO_JOBS, "seed=0,1,2", "hydra.sweeper.max_members=1") as command:
        command.wait_until(lambda: training(2))
        os.killpg(command.pid, signal.SIGINT)
        code, output = command.finish()
    assert code == 130 and output.endswith("Repeat the same command to resume.\n"), output
    assert statuses() == ["interrupted"] * 2 and "Traceback" not in output


@pytest.mark.slow
def test_jobs_do_not_outlive_a_killed_sweep():
    with Command(*ENDLESS, *TWO_JOBS, "seed=0,1") as command:
        command.wait_until(lambda: training(2))
    deadline = time.monotonic() + 60
    while call(*ENDLESS, "seed=[0,1]", "online.steps=200") != 0:  # refused while the runs have an owner
        assert time.monotonic() < deadline
    assert statuses() == ["finished"] * 2


PREEMPTED = """
import os, signal, gymnasium as gym
from pathlib import Path

class Preempted(gym.Wrapper):
    '''Gets the signals of a pre-emption in the middle of its first job.'''
    steps = 0
    def step(self, action):
        self.steps += 1
        for at, name in ((3, "SIGTERM"), (9, "SIGUSR2")):
            if self.steps == at and "SUBMITIT_EXECUTOR" in os.environ and not Path(name).exists():
                Path(name).touch()
                os.kill(os.getpid(), getattr(signal, name))
        return super().step(action)

gym.register("Preempted-v0", lambda: Preempted(gym.make("Pendulum-v1").unwrapped))
"""


@pytest.mark.slow
def test_submitit_requeues_a_preempted_job_which_then_resumes(monkeypatch):
    Path("cluster.py").write_text(PREEMPTED)
    monkeypatch.syspath_prepend(".")
    task = [*SWING, "env.id=cluster:Preempted-v0", "env.max_episode_steps=2", "online.steps=30", "workers=0"]
    code, output = finish("-m", *task, "hydra/launcher=submitit_local")
    assert code == 0, output
    log = "".join(path.read_text() for path in Path(".submitit").glob("*/*_log.*"))
    assert Path("SIGTERM").exists() and Path("SIGUSR2").exists() and log.count("Starting with") == 2, log
    assert returns()[0] == alone(*task)[0]


@pytest.mark.slow
def test_the_slurm_preset_asks_for_a_gpu_and_a_warning_before_the_end(tmp_path):
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "srun"):
        (tmp_path / "bin" / name).write_text(
            '#!/bin/sh\ncp "$1" submitted\necho no such partition >&2\nexit 1'
        )
        (tmp_path / "bin" / name).chmod(0o755)
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    on_gpu = [override for override in SWING if override != "device=cpu"]
    code, output = finish(
        *on_gpu, "launcher=slurm", "hydra.launcher.partition=p", "seed=range(31)", PATH=path
    )
    asked = re.findall(r"#SBATCH --(\S+)", Path("submitted").read_text())
    assert {"array=0-1%2", "gpus-per-node=1", "partition=p", "signal=USR2@120"} <= set(asked)
    assert code == 1 and "no such partition" in output


# Loaded by every Python process of the sweep. It refuses, and notes, any address outside this machine.
LOOPBACK_ONLY = """
import sys

def audit(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event == "socket.getaddrinfo" and args[1]:
        host = args[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        print(host, file=open({note!r}, "a"), flush=True)
        raise OSError("not loopback")

sys.addaudithook(audit)
"""


@pytest.mark.slow
def test_ray_gives_the_results_of_one_process_and_stays_on_this_machine(tmp_path):
    pytest.importorskip("ray")
    Path("sitecustomize.py").write_text(LOOPBACK_ONLY.format(note=str(tmp_path / "outside")))
    code, output = finish(*SWING, "seed=0,1", "launcher=ray", "+hydra.launcher.ray.init.num_cpus=1")
    assert code == 0, output
    assert not Path("outside").exists(), Path("outside").read_text()
    assert cores_used() == [1, 1]
    assert call(*SWING, "seed=[0,1]", "out=alone") == 0
    assert returns() == returns("alone")
