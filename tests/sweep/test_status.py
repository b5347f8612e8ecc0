"""`o2o status` and a sweep's progress, on folders that are written as the trainer writes them."""

import subprocess
import sys
from functools import cache
from pathlib import Path
from queue import SimpleQueue

import pytest

from o2o.config import compose
from o2o.errors import O2OError
from o2o.report.status import listing
from o2o.runs.folder import RunFolder
from o2o.sweep import progress
from o2o.sweep.progress import Meter

DATA = {"source": "replica", "sha256": None}


@cache
def seeds(*overrides):
    budget = "data=replica", "offline.steps=1000", "online.steps=600", "seed=[2,10,11,12]"
    return compose.members(compose.compose([*budget, *overrides]))


def write(folder, status, phase=None, step=0, rate=None, score=None, error=None):
    """Rows every 10 steps, of which only the phase's first is an evaluation, or its last once finished."""
    folder.write_config()
    for at in range(10, step + 1, 10):
        row = {"phase": phase, "step": at, "time/steps_per_second": rate, "padding": "x" * 400}
        if score is not None and at == (step if status == "finished" else 10):
            row |= {"eval/score": score, "eval/return": -20.272305 + score * 32.54572305}
        folder.append(row)
    folder.write_result(status, DATA, error)


def lines(*paths, unfinished=False):
    return [" ".join(line.split()) for line in listing(list(map(Path, paths)), unfinished).splitlines()]


def test_runs_are_listed_with_what_tells_them_apart_and_the_dead_are_told_from_the_live():
    (done, failed, dead, live), other = seeds(), seeds("algo.online.alpha=0.25")[0]
    with RunFolder(done) as folder:
        write(folder, "finished", "online", 600, 5, 61.5)
    with RunFolder(failed) as folder:
        write(folder, "failed", error="Diverged: q\nmore")
    with RunFolder(dead) as folder:
        write(folder, "running", "offline", 500, 50, 20)
    with RunFolder(live) as folder, RunFolder(other) as pretraining:
        write(folder, "running", "online", 480, 0.5, 44)
        with (folder.path / "metrics.jsonl").open("a") as file:
            file.write('{"phase": "online", "st')
        write(pretraining, "running", "offline", 200, 20)
        listed, left = lines("runs"), lines("runs", unfinished=True)
    name = "drb_tdc hopper-medium online.alpha="
    assert listed[:-1] == [
        "algo env settings seed state phase step rate left score note",
        f"{name}1.0 2 finished online 600/600 61.5",
        f"{name}1.0 10 failed Diverged: q",
        f"{name}1.0 11 dead offline 500/1,000 20.0",
        f"{name}0.25 2 running offline 200/1,000 20/s 40s + online",
        f"{name}1.0 12 running online 480/600 0.5/s 4m 44.0",
    ]
    assert listed[-1].startswith("5 runs: 2 running, ") and left == [listed[0], *listed[2:]]
    assert lines("runs")[-1].startswith("5 runs: 3 dead")


def test_damaged_folders_are_listed_and_those_set_aside_are_not():
    first, second = seeds()[:2]
    for run in (first, second):
        with RunFolder(run) as folder:
            write(folder, "interrupted")
    (folder.path / "result.json").write_text("[")
    (folder.path / "config.yaml").write_text("[")
    assert lines(folder.path)[1] == f"{folder.path.name.removesuffix('_seed10')} 10 unreadable"
    assert len(lines("runs", folder.path)) == 4
    folder.path.rename("runs/.old")
    assert lines("runs")[-1] == "1 run: 1 interrupted."
    with pytest.raises(O2OError, match="absent is not a folder"):
        lines("absent")


def test_the_command_imports_no_torch():
    with RunFolder(seeds()[0]) as folder:
        write(folder, "interrupted")
    code = "import sys; sys.modules['torch'] = None; from o2o.cli import main; main()"
    assert subprocess.check_output([sys.executable, "-c", code, "status"], text=True).endswith(
        "1 interrupted.\n"
    )


def test_a_sweep_s_time_left_weighs_each_phase_by_its_rate_and_ignores_the_wait_in_a_queue():
    first, second, third = seeds()[:3]
    with RunFolder(third) as folder:
        write(folder, "failed")  # under an earlier command, so it is still to be trained
    meter = Meter([first, second, third], finished=1, now=0)
    meter.look(now=1000)
    assert meter.line(now=1000) == "Sweep: 1 of 4 runs finished, 0 training."
    with RunFolder(first) as one, RunFolder(second) as other:
        write(one, "running", "offline", 500, rate=100)
        meter.look(now=1005)
        write(one, "running", "online", 300, rate=10)
        write(other, "running", "offline", 500, rate=100)
        meter.look(now=1030)
        # Of three runs of 10 s and 60 s, 45 s are done. That took 30 s, so the other 165 s take 110 s.
        assert meter.line(now=1030) == "Sweep: 1 of 4 runs finished, 2 training. About 2m left."
        write(one, "finished", "online", 600, 10, 50)
        write(other, "failed")
    meter.look(now=1060)
    # The failed run's other steps were never taken: 75 s of work took 60 s, so the last run's 70 s take 56 s.
    assert meter.line(now=1060) == "Sweep: 2 of 4 runs finished, 1 failed, 0 training. About 56s left."


def test_a_cached_pretraining_is_neither_work_done_nor_expected_of_the_waiting_runs():
    runs = seeds()[:2]
    meter = Meter(runs, finished=0, now=0)
    with RunFolder(runs[0]) as folder:
        write(folder, "running", "offline", 1000, rate=5)
        meter.look(now=2)
        assert meter.line(now=2) == "Sweep: 0 of 2 runs finished, 1 training."
        write(folder, "running", "online", 400, rate=10)
        meter.look(now=42)
        assert meter.line(now=42) == "Sweep: 0 of 2 runs finished, 1 training. About 80s left."


def test_offline_runs_that_end_between_two_looks_set_the_pace():
    runs = seeds("online.steps=0")
    meter = Meter(runs, finished=0, now=0)
    with RunFolder(runs[0]) as folder:
        write(folder, "finished", "offline", 1000, 500, 50)
    meter.look(now=2)
    assert meter.line(now=2) == "Sweep: 1 of 4 runs finished, 0 training. About 6s left."


def test_a_line_is_printed_when_a_run_ends(monkeypatch):
    said = SimpleQueue()
    monkeypatch.setattr(progress, "LOOK_EVERY", 0.01)
    monkeypatch.setattr(progress, "say", said.put)
    with progress.shown(seeds()[:2], finished=0), RunFolder(seeds()[0]) as folder:
        write(folder, "finished", "online", 600, 10, 50)
        assert said.get(timeout=30).startswith("Sweep: 1 of 2 runs finished, 0 training.")
