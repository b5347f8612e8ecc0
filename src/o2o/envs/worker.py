"""The two runners of a pool's slots: `Local` in this process, and `Worker` in a child process.

The child is started with `subprocess`. `multiprocessing` would run the user's script again in it, and
refuses to start a child from the daemonic processes that launchers use.
"""

import dataclasses
import os
import pickle
import select
import signal
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator, registry

from o2o.config import EnvSettings
from o2o.envs.checked import TaskFault
from o2o.envs.slots import Slots, open_step_memory
from o2o.errors import O2OError

# Workers block these. A scheduler signals every process of a job, and the parent needs its workers until
# it has written a checkpoint.
_STOP_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}

_POLL_SECONDS = 0.002

# The child's standard input closes when the parent dies, even by SIGKILL. A thread waits for that and exits,
# so a worker never outlives its parent, even in a simulator that hangs.
_CHILD = """
import os, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
sys.path[:] = sys.argv[2:]
from o2o.envs.worker import serve
serve(int(sys.argv[1]))
"""


class Local:
    """Runs slots in this process, with the methods of `Worker`."""

    def __init__(self, tasks: dict[int, EnvSettings], step_memory: np.ndarray) -> None:
        self._slots = Slots({i: (task.id, task) for i, task in tasks.items()}, step_memory)

    def ask(self, method: str, *args: Any) -> None:
        getattr(self._slots, method)(*args)

    def ready(self) -> bool:
        return True

    def wait(self) -> None:
        """The work was done in `ask`."""

    def close(self) -> None:
        self._slots.close()


class Worker:
    """Runs slots in a child process: `ask` starts a method of `Slots` there, and `wait` blocks until it ends.

    Call `wait` once before the first `ask`, for the child to make its environments. The request for a step
    and its answer are empty messages, since the data is in the step memory.
    """

    def __init__(self, tasks: dict[int, EnvSettings], memory_file: int, layout: np.dtype) -> None:
        recipes = {i: (_portable(task), task) for i, task in tasks.items()}
        setup = cloudpickle.dumps((recipes, memory_file, layout))
        self._names = " or ".join(dict.fromkeys(str(task.id) for task in tasks.values()))
        self._pipe, theirs = Pipe()
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # the child inherits the mask
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno(), memory_file],
                env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            theirs.close()
        self._send(setup)

    def ask(self, method: str, *args: Any) -> None:
        self._send(b"" if method == "step" else pickle.dumps((method, args)))

    def ready(self) -> bool:
        return self._pipe.poll()

    def wait(self) -> None:
        try:
            failure = self._pipe.recv_bytes()
        except (EOFError, OSError):
            code = self._process.wait()
            raise TaskFault(f"The task {self._names} ended its process, with exit code {code}.") from None
        if failure:
            message, trace = pickle.loads(failure)
            cause = RuntimeError(f"A simulator process failed:\n{trace}")
            if message is None:
                raise cause
            raise TaskFault(message) from cause

    def close(self) -> None:
        self._pipe.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)  # time for the environments to close
        self._process.kill()  # if the task hangs
        self._process.communicate()

    def _send(self, message: bytes) -> None:
        with suppress(OSError):  # `wait` reports the death
            self._pipe.send_bytes(message)


def _portable(task: EnvSettings) -> EnvSpec | str | None:
    """What a child needs to make the task. It cannot import from `__main__`, so such a class is pickled."""
    spec = registry.get(task.id or "")
    if spec is None:
        return task.id  # `module:id`, which the child imports for itself
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _receive_soon(pipe: Connection) -> bytes:
    """Poll briefly before blocking on the pipe: waking an idle core can take as long as a step."""
    arrivals, deadline = select.poll(), time.perf_counter() + _POLL_SECONDS
    arrivals.register(pipe, select.POLLIN)
    while not arrivals.poll(0) and time.perf_counter() < deadline:
        os.sched_yield()
    return pipe.recv_bytes()


def serve(descriptor: int) -> None:
    """The child's main loop. It answers each message with an empty one, or with what went wrong."""
    pipe, slots = Connection(descriptor), None
    with suppress(EOFError, OSError):
        while True:
            message, failure = _receive_soon(pipe), b""
            try:
                if slots is None:
                    recipes, memory_file, layout = pickle.loads(message)
                    slots = Slots(recipes, open_step_memory(memory_file, layout))
                else:
                    method, args = pickle.loads(message) if message else ("step", ())
                    getattr(slots, method)(*args)
            except Exception as error:
                plain = str(error) if isinstance(error, O2OError) else None
                failure = pickle.dumps((plain, traceback.format_exc()))
            pipe.send_bytes(failure)
    if slots is not None:
        slots.close()
