"""How a signal ends a command, or one job of a sweep."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = tuple(each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM", "SIGUSR2"))


class Stopped(BaseException):
    """Not an `Exception`, which Hydra would take for one job's failure before starting the next."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = signal.Signals(number)


def stop(number: int, _frame: object = None) -> None:
    raise Stopped(number)


@contextmanager
def handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Under `nohup` a hang-up stays ignored."""
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [number for number in SIGNALS if not (number == signal.SIGHUP and under_nohup)]
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)
