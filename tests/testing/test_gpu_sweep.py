"""A part of Table 4 on the pretended GPU, with worker processes: killed, resumed and reported."""

import subprocess
import sys

import pytest

import o2o
from experiments import pretended_table4
from tests.training import tiny

DATASETS = "hopper-medium", "hopper-medium-replay"


def sweep(out, *arguments):
    command = [sys.executable, pretended_table4.__file__, "--out", out, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=out.parent)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_killed_sweep_ends_with_the_results_of_unbroken_runs_on_the_cpu(tmp_path):
    printed = sweep(tmp_path / "gpu", "algo=iql,pex", f"env={','.join(DATASETS)}", "seed=[0,1]")
    assert "Killed with 4 of 8 finished" in printed
    assert "Reported 8 of 8 runs" in printed

    budget = [word for word in pretended_table4.TINY if not word.startswith("experiment=")]
    on_cpu = *budget, "data=replica", "data.rows=2000", "device=cpu", "workers=0", f"out={tmp_path / 'cpu'}"
    for algo in ("iql", "pex"):
        for dataset in DATASETS:
            for result in o2o.train(*on_cpu, f"algo={algo}", f"env={dataset}", "seed=[0,1]"):
                folder = tmp_path / "gpu" / "runs" / result.folder.name
                tiny.assert_same_state(folder, result.folder)
                assert tiny.rows(folder) == tiny.rows(result.folder)


@pytest.mark.slow
def test_real_rows_of_two_robots_share_a_group(tmp_path, slices):
    part = "algo=awac,drb_tdc", "env=halfcheetah-medium,walker2d-medium-replay", "seed=0"
    assert "Reported 4 of 4 runs" in sweep(tmp_path / "gpu", "--slices", slices, *part)
    assert "4 to train in 2 groups" in (tmp_path / "gpu" / "killed.log").read_text()
