"""An update, or an action, that is run again and again: as plain Python, compiled, and in a CUDA graph."""

import pickle
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor

from o2o.engine import compiling
from o2o.engine.cuda_graphs import Graphs
from o2o.engine.device import Engine
from o2o.engine.python_state import PythonState
from o2o.engine.tracing import NeedsPython, Trace, Work, trace
from o2o.errors import summary_of
from o2o.system.console import say, warn_once

# How far a compiled update may end from the eager one, as a share of the distance that it moves a tensor.
# Adam's first step is the gradient's sign, so rounding turns around a few weights whose gradient is near 0.
TOLERANCE = {"float32": 0.05, "tf32": 0.25, "bf16": 0.5}


class Program:
    """Runs `steps` in a cycle. Each call of a step has its effect exactly once, however it is run.

    Compiled code and CUDA graphs run none of a step's Python. So the steps are rehearsed first, and whatever
    the rehearsal changed is put back. If they turn out to depend on their Python, they keep running it.

    Args:
        name: What the steps do, for messages.
        owners: The agent and the sampler, whose Python values and tensors the steps use.
        further: Gives any other tensors that the steps change.
        ignoring: Objects that an owner may hold, and that keep what a step reads in tensors.

    Attributes:
        compiled: Whether the steps run as compiled code.
        difference: The largest that the comparison with eager code found, in the unit of `TOLERANCE`.
        eager_because: Why the steps are not compiled or not captured, in spite of the settings.
    """

    def __init__(
        self,
        engine: Engine,
        name: str,
        steps: Sequence[Work],
        owners: Iterable[object],
        further: Callable[[], Iterable[Tensor]] = tuple,
        ignoring: Iterable[object] = (),
    ) -> None:
        self.engine, self.name, self._plain, self._steps = engine, name, steps, steps
        self._look, self._further = partial(PythonState, owners, ignoring), further
        self.prepared = self.compiled = False
        self.difference = 0.0
        self.eager_because: str | None = None
        self._frozen: PythonState | None = None  # the values that the steps no longer read
        self._graphs: Graphs | None = None
        self._replays: dict[tuple[int, int], Work] = {}

    def prepare(self, compile: bool = False) -> None:
        """Called once before `run`, when the steps' inputs hold real values."""
        engine, self.prepared = self.engine, True
        if not (engine.capture and (compile or engine.on_gpu)):
            return
        if compile:
            compiling.use_cache()
        self._graphs = engine.graphs() if engine.on_gpu else None
        self._frozen = self._look()
        try:
            with self._graphs.warming_up() if self._graphs else nullcontext():
                traces = self._rehearse(self._frozen)
                if compile:
                    self._compile(traces, self._frozen)
        except NeedsPython as reason:
            self._keep_to_python(str(reason))

    def run(self, first: int = 0, count: int = 1) -> None:
        """So many steps, from the one with the number `first`. On a GPU they are one graph."""
        if self._frozen and (name := self._frozen.change()):
            self._keep_to_python(f"{name} has changed in Python; keep it in a buffer, and change it in place")
        if not (self._frozen and self._graphs):
            return self._run_steps(first, count)
        if (first, count) not in self._replays:
            self._replays[first, count] = self._graphs.capture(partial(self._run_steps, first, count))
        return self._replays[first, count]()

    def _run_steps(self, first: int, count: int) -> None:
        for number in range(first, first + count):
            self._steps[number % len(self._steps)]()

    def _keep_to_python(self, reason: str) -> None:
        self._steps, self._frozen, self.compiled, self.eager_because = self._plain, None, False, reason
        warn_once(f"{self.name} runs as plain Python, which is slower, because {reason}.")

    def _rehearse(self, state: PythonState) -> list[Trace]:
        """Each step's trace, once it is known to do all that the step does, now and later."""
        if state.unwatchable:
            raise NeedsPython(state.unwatchable)
        with self._undone(state):
            generators = _global_generators()
            for step in self._plain:
                step()
                if name := state.change():
                    raise NeedsPython(
                        f"it changes {name} in Python; keep it in a buffer, and change it in place"
                    )
            if _global_generators() != generators:
                raise NeedsPython("it draws from Python's or NumPy's random numbers; use `noise`")
            try:
                traces, again = (
                    [trace(step, compiling.DECOMPOSITIONS) for step in self._plain] for _ in range(2)
                )
            except (NeedsPython, MemoryError, torch.OutOfMemoryError):
                raise
            except Exception as error:  # the step itself has just run, so it is the tracing that fails
                raise NeedsPython(f"torch cannot trace it ({summary_of(error)})") from error
        if not all(map(Trace.same_as, traces, again)):
            raise NeedsPython("its operators or their Python numbers differ from one call to the next")
        return traces

    def _compile(self, traces: list[Trace], state: PythonState) -> None:
        say(f"{self.name} is being compiled. That takes up to a few minutes, or seconds once it is cached.")
        steps = [compiling.compiled(each) for each in traces]
        try:
            with self._undone(state):
                for plain, step in zip(self._plain, steps, strict=True):
                    self._compare(plain, step, state)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            self.eager_because = f"compiling failed ({summary_of(error)})"
            warn_once(f"{self.name} runs eagerly, which is slower, because {self.eager_because}.")
        else:
            self._steps, self.compiled = steps, True

    def _compare(self, plain: Work, step: Work, state: PythonState) -> None:
        """Run both from the same state, and raise if they end in different ones."""
        with self._undone(state) as before:
            plain()
            wanted = [tensor.detach().clone() for tensor in self._tensors(state)]
        step()
        for start, eager, got in zip(before, wanted, self._tensors(state), strict=True):
            self.difference = max(self.difference, error := _error(start, eager, got.detach()))
            if error > TOLERANCE[self.engine.precision]:
                raise ArithmeticError(
                    f"the compiled update differs from the eager one, by {error:.2g} of its size"
                )

    def _tensors(self, state: PythonState) -> list[Tensor]:
        return [*state.tensors, *self._further()]

    @contextmanager
    def _undone(self, state: PythonState) -> Iterator[list[Tensor]]:
        """Afterwards all is as it was. It yields copies of the tensors as they are at first."""
        tensors = [tensor.detach() for tensor in self._tensors(state)]
        copies = [tensor.clone() for tensor in tensors]
        try:
            yield copies
        finally:
            state.restore()
            for tensor, copy in zip(tensors, copies, strict=True):
                if not tensor.equal(copy):  # a constant may be a view that cannot be written to
                    tensor.copy_(copy)


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def _error(start: Tensor, wanted: Tensor, got: Tensor) -> float:
    """The distance from `got` to `wanted`, as a share of that from `start`. A diverged member is left out."""
    if got.equal(wanted):
        return 0.0
    usable = wanted.isfinite() & start.isfinite()
    start, wanted, got = (torch.where(usable, each, 0).double() for each in (start, wanted, got))
    rounding = 1e-4 * wanted.norm() + 1e-12  # so that a tensor which hardly moves may differ in its last bits
    return float(((got - wanted).norm() / ((wanted - start).norm() + rounding)).nan_to_num(torch.inf))
