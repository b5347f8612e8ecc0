"""Ctrl-C, SIGTERM and a scheduler's warning, held back until a checkpoint can be written."""

import signal
import threading
from types import FrameType
from typing import Any, Self

from o2o.errors import Interrupted
from o2o.system.signals import SIGNALS


class Stop:
    def __init__(self) -> None:
        self.signal: int | None = None
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.signal(number, self._note) for number in SIGNALS}
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if raised is None:  # a signal during the last writes still stops a sweep
            self.check()

    def _note(self, number: int, _: FrameType | None) -> None:
        if number == self.signal == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        if self.signal != signal.SIGUSR2:  # it asks for a requeue, which a SIGTERM after it must not undo
            self.signal = number

    def check(self) -> None:
        if self.signal is not None:
            raise Interrupted(self.signal)
