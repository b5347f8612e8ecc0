"""What a job does when its group raises."""

import gc
import weakref
from pathlib import Path

import pytest
import torch

from o2o.agents import TD3
from o2o.engine import memory
from o2o.engine.cuda_graphs import Graphs
from o2o.errors import CaptureFailed
from o2o.testing import pretended_gpu
from tests.sweep.commands import SWING, call, results, statuses

SIX = ["-m", *SWING, "seed=range(6)", "hydra.sweeper.max_members=6"]


def fail_with(monkeypatch, error_for):
    """Updates raise `error_for(attempt, members)`. Returns a function that gives each attempt's members."""
    tried, update = {}, TD3.update

    def failing(self, batch, *args):
        attempt, members = tried.setdefault(
            vars(self).setdefault("tag", object()), (len(tried), len(batch.obs))
        )
        if error := error_for(attempt, members):
            raise error
        return update(self, batch, *args)

    monkeypatch.setattr(TD3, "update", failing)
    return lambda: [members for _, members in tried.values()]


@pytest.mark.parametrize(
    "error",
    [
        torch.AcceleratorError("CUDA error: an illegal memory access was encountered\nCompile with ..."),
        RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasSgemmStridedBatched`"),
        CaptureFailed("The update could not be captured: set capture=false."),
    ],
)
def test_a_lasting_error_is_met_once(monkeypatch, capsys, error):
    tried = fail_with(monkeypatch, lambda *_: error)
    assert call(*SIX) == 1
    assert tried() == [6] and statuses() == ["failed"] * 6
    assert "capture=false" in capsys.readouterr().err


@pytest.mark.slow
def test_after_a_failed_capture_later_groups_wait_for_a_new_process(monkeypatch, capsys):
    two_groups = [*SIX, "hydra.sweeper.max_members=3", "device=cuda", "workers=0"]
    capture, tried = Graphs.capture, []

    def failing(graphs, work):
        tried.append(work)
        return capture(graphs, torch.ones((), device="cuda").item)

    with monkeypatch.context() as patch, pretended_gpu():
        patch.setattr(Graphs, "capture", failing)
        assert call(*two_groups) == 1
    err = capsys.readouterr().err
    assert len(tried) == 1 and "smaller groups" not in err and "Traceback" not in err
    assert err.index("could not be captured") < err.index("cannot use the GPU")
    assert err.endswith("6 of 6 runs did not finish.\n")
    with pretended_gpu():
        assert call(*two_groups) == 0
    assert statuses() == ["finished"] * 6


@pytest.mark.parametrize("text", ["CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED"])
def test_running_out_of_memory_is_no_lasting_error(text):
    assert not memory.is_lasting_cuda_error(RuntimeError(text))


def test_after_running_out_of_memory_each_half_starts_with_earlier_groups_freed(monkeypatch):
    text = "CUDA out of memory. Tried to allocate 2 GiB"
    tried = fail_with(monkeypatch, lambda _, members: members > 3 and RuntimeError(text))
    weights, alive, failing = [], [], TD3.update

    def watched(self, *args):
        if not weights or weights[-1]() is not self:
            alive.append(sum(agent() is not None for agent in weights))
            weights.append(weakref.ref(self))
        return failing(self, *args)

    monkeypatch.setattr(TD3, "update", watched)
    gc.disable()  # or a collection that happens to be due would do the job's work
    try:
        assert call(*SIX) == 0
    finally:
        gc.enable()
    assert tried() == [6, 3, 3] and alive == [0, 0, 0]
    assert statuses() == ["finished"] * 6 and not list(Path("runs").glob("*/traceback.txt"))


def test_the_first_traceback_stays_on_top(monkeypatch):
    tried = fail_with(monkeypatch, lambda attempt, _: ValueError("a consequence" if attempt else "the cause"))
    assert call("-m", *SWING, "seed=0,1") == 1
    assert tried() == [2, 1, 1]
    for folder in results():
        lines = (folder / "traceback.txt").read_text().splitlines()
        errors = [line for line in lines if line.startswith("ValueError")]
        assert errors == ["ValueError: the cause", "ValueError: a consequence"]
