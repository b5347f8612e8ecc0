"""The engine's handling of torch's CUDA state, as far as it shows without a GPU."""

import gc
import sys
import weakref
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch

from o2o import O2OError
from o2o.engine import Engine


@pytest.fixture
def events(monkeypatch):
    """One pretended GPU, which notes each capture and replay."""
    noted = []

    @contextmanager
    def capture(graph, stream):
        noted.append("begin")
        yield
        noted.append("end")

    fakes = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "Stream": Mock,
        "current_stream": Mock,
        "stream": nullcontext,
        "CUDAGraph": lambda: Mock(replay=lambda: noted.append("replay")),
        "graph": capture,
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(torch.cuda, name, fake)
    return noted


def test_work_is_run_three_times_then_captured_and_replayed(events):
    call = Engine("cuda", capture=True).repeatable(lambda: events.append("work"))
    for _ in range(5):
        call()
    assert events == ["work", "work", "work", "begin", "work", "end", "replay", "replay"]


def test_dead_graphs_are_freed_before_a_capture_and_none_during_it(events):
    engine, collecting = Engine("cuda", capture=True), []
    call = engine.repeatable(lambda: collecting.append(gc.isenabled()))
    call(), call(), call()
    earlier = engine.repeatable(None)
    earlier.work = earlier  # as a learner and its graphs hold each other
    weakref.finalize(earlier, events.append, "freed")
    gc.collect()  # it is now old, as after a phase
    del earlier
    call()
    assert events == ["freed", "begin", "end", "replay"]
    assert collecting == [True, True, True, False] and gc.isenabled()


def test_a_gpu_behind_too_old_a_driver_is_not_used(events, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert not Engine("auto").on_gpu
    with pytest.raises(O2OError, match="torch sees 0 GPUs"):
        Engine("cuda", capture=True)


@pytest.mark.parametrize(("flag", "value"), [("fp32_precision", "tf32"), ("allow_tf32", True)])
@pytest.mark.parametrize("tf32", [False, True])
def test_a_callers_tf32_is_set_aside_and_given_back(flag, value, tf32):
    matmul = torch.backends.cuda.matmul
    with Engine().session(1):  # which undoes this test's own change
        setattr(matmul, flag, value)
        with (engine := Engine()).session(1, "tf32" if tf32 else "float32"):
            with engine.updating(1):
                assert matmul.allow_tf32 is tf32
            assert not matmul.allow_tf32  # acting stays in float32
        assert getattr(matmul, flag) == value
    assert not matmul.allow_tf32


@pytest.mark.parametrize("precision", ["medium", "high", "highest"])
def test_a_callers_lower_precision_does_not_reach_training(precision):
    with Engine().session(1):
        torch.set_float32_matmul_precision(precision)
        with Engine().session(1):
            assert torch.backends.mkldnn.matmul.fp32_precision == "ieee"
        assert torch.get_float32_matmul_precision() == precision


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux's OpenMP is restarted")
def test_every_thread_flushes_denormals_while_training_and_none_afterwards():
    def flushed():
        return ((torch.full((1 << 20,), 1e-30) * 1e-10).view(torch.int32) == 0).float().mean().item()

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    before = flushed()
    with Engine().session(2):
        during = flushed()
    after = flushed()
    torch.set_num_threads(threads)
    assert (before, during, after) == (0, 1, 0)
