"""Work whose kernels are recorded once as a CUDA graph, and then launched all together."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from o2o.engine.tracing import Work
from o2o.errors import CaptureFailed, summary_of

# After a failed capture torch keeps the graph's memory pool open, and may stay on its stream
# (pytorch/pytorch#190348). So this process leaves that GPU alone. Each is known by its default stream.
_spoilt: set[object] = set()


def check_unspoilt(device: torch.device) -> None:
    """Unless a capture has failed, this does not open the GPU."""
    if _spoilt and torch.cuda.default_stream(device) in _spoilt:
        raise CaptureFailed(
            "An earlier CUDA graph failed to be captured, after which this process cannot use the GPU. "
            "Start a new one, without the run that failed or with capture=false."
        )


class Graphs:
    """Graphs that never run at once, and so share a stream and the memory of their temporary tensors.

    They are also freed together, since freeing one can take the cuBLAS workspace of another on the same
    stream (pytorch/pytorch#193402).
    """

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: list[torch.cuda.CUDAGraph] = []

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """Work must have run once in here before it is captured, so that CUDA's libraries are set up."""
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)

    def capture(self, work: Work) -> Callable[[], None]:
        """A call that has the effect of `work`. Capturing itself has none."""
        graph = torch.cuda.CUDAGraph()
        try:
            with _without_garbage(), torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
                work()
        except Exception as error:
            _spoilt.add(torch.cuda.default_stream())
            cause: BaseException = error
            while isinstance(cause.__context__, Exception):  # ending a broken capture raises a vaguer error
                cause = cause.__context__
            if isinstance(cause, torch.OutOfMemoryError):
                advice = "Lower hydra.sweeper.max_members, and repeat the command."
            else:
                advice = (
                    "Add capture=false to train without, more slowly. "
                    "For an agent of your own, o2o.testing.AgentContract finds the cause."
                )
            raise CaptureFailed(
                f"The update could not be captured ({summary_of(cause)}). {advice}"
            ) from error
        self._graphs.append(graph)
        return graph.replay


@contextmanager
def _without_garbage() -> Iterator[None]:
    """Freeing an earlier phase's graph during a capture would make it fail (pytorch/pytorch#161037)."""
    gc.collect()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
