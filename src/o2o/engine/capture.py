"""Work that runs eagerly at first, and then as the replay of a CUDA graph or of a CPU tape."""

import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from o2o.errors import CaptureFailed, O2OError

# Reads and writes only tensors that outlive it, and reads no value back on the host.
Work = Callable[[], None]


class Graphed:
    """Every call has the effect of `work` exactly once.

    The first is plain, since it may create state. The second is traced, the third computes the constants that
    pruning found, and the fourth is captured.
    """

    PLAIN, TRACED, CAPTURED = 1, 2, 4

    def __init__(self, work: Work) -> None:
        self.work = work
        self.calls = 0
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        self.pruned: AbstractContextManager[Any] = nullcontext()

    def __call__(self) -> None:
        self.calls += 1
        if self.calls < self.CAPTURED:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self._warm_up()
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.calls == self.CAPTURED:
            with (
                _capturing(),
                _without_garbage(),
                torch.cuda.graph(self.graph, stream=self.stream),
                self.pruned,
            ):
                self.work()  # is recorded, and not run
        self.graph.replay()

    def _warm_up(self) -> None:
        with nullcontext() if self.calls == self.PLAIN else _capturing(), self.pruned:
            if self.calls != self.TRACED:
                return self.work()
            from o2o.engine import pruning, tracing

            traced = tracing.trace(self.work)
            if traced.obstacle is None:
                self.pruned = pruning.Skipping(pruning.prune(traced.calls))
        return None


class Taped:
    """Runs `work` eagerly at first, then records it twice. It is replayed only if the two tapes agree."""

    WARM_UP_CALLS = 8  # a recording costs about as much as ten replays save

    def __init__(self, work: Work, scratch: dict[Any, Any]) -> None:
        self.work, self.scratch = work, scratch
        self.calls = 0
        self.first: object = None

    def __call__(self) -> None:
        self.calls += 1
        if self.calls - self.WARM_UP_CALLS not in (1, 2):
            return self.work()
        with _capturing():
            from o2o.engine import tape

            recorded = tape.record(self.work, self.scratch)
            if recorded == self.first and recorded.obstacle is None:
                self.work = recorded.compile()
            self.first = recorded if self.first is None else None
        return None


@contextmanager
def _capturing() -> Iterator[None]:
    """The work has already run eagerly, so what fails here is the capture.

    Tracing uses private parts of torch. It is imported in here, so that `capture=false` needs none of them.
    """
    try:
        yield
    except (O2OError, torch.OutOfMemoryError, MemoryError):
        raise
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause.__context__, Exception):  # ending a broken capture raises a vaguer error
            cause = cause.__context__
        reason = f"{type(cause).__name__}: {str(cause).strip().partition(chr(10))[0]}"
        raise CaptureFailed(
            f"The update could not be captured ({reason}). Add capture=false to train without, more slowly. "
            "For an agent of your own, o2o.testing.AgentContract finds the cause."
        ) from error


@contextmanager
def _without_garbage() -> Iterator[None]:
    """An earlier phase's graphs wait in reference cycles, and must be freed before a capture.

    Freeing one during a capture ends that capture with an error (pytorch/pytorch#161037). Freeing one later
    can take the cuBLAS workspace of a live graph that was given the same stream (pytorch/pytorch#193402).
    """
    gc.collect()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
